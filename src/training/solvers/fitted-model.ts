import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import type { Model } from '../../learning/model.js';
import { peekModel, readModel, writeModel } from '../../learning/model-file.js';
import { copySections } from '../../learning/model-sections.js';
import type { Source } from '../../records/stream/source.js';
import type { ColumnSupplier } from '../../serving/column-supplier.js';
import { FallbackModelSource } from '../../serving/fallback.js';
import type { ModelVersion } from '../../serving/model-versions.js';
import type { ModelSource } from '../../serving/predictor.js';
import { Predictors } from '../../serving/predictors.js';
import { WatchedFile } from '../../serving/watched-file.js';
import { watchFile, watchPublished } from '../serving/model-sources.js';
import { publishedHeaderOf } from '../serving/published-model.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { CatchUp } from './catch-up.js';
import { fittedPathIn, lastGoodPathIn } from './fitted-file.js';
import type { Solver } from './solver.js';
import { WindowFolder } from './window/window-folder.js';

/** A solver's newest model, kept in a file of its own that predictions are served from. */
export class FittedModel {
  model: Model | undefined;
  /** Until there is a fit, predictions come from the published file, or else from the seed. */
  readonly served: ModelSource;
  /** Whether anything asks for predictions. If not, no fallback file is loaded. */
  hasCallers = false;
  private readonly file: WatchedFile;
  private versions = 0;
  /** Set once it is known that the seed would not be served in place of a better model that was lost. */
  private maySeedAnswer = false;

  private constructor(
    private readonly config: PipelineConfig,
    private readonly folder: string,
    private readonly catchUp: CatchUp,
    private readonly log: Log,
    supplierOf: () => ColumnSupplier | undefined,
  ) {
    this.file = new WatchedFile(fittedPathIn(folder), log, new Predictors(undefined, supplierOf));
    this.served = new FallbackModelSource(this.file, { openFile: () => this.openFallback() });
  }

  /** `supplierOf` gives the source's supplier, whose values are newer than those that a fit was saved with. */
  static async open(
    config: PipelineConfig,
    catchUp: CatchUp,
    log: Log,
    supplierOf: () => ColumnSupplier | undefined,
  ): Promise<FittedModel> {
    const folder = config.state.dir ?? (await mkdtemp(join(tmpdir(), 'freshet-')));
    await mkdir(folder, { recursive: true });
    return new FittedModel(config, folder, catchUp, log, supplierOf);
  }

  version(): ModelVersion | undefined {
    return this.model && { identity: String(this.versions), model: this.model };
  }

  /** Call this once the source is open, and before anything is read. */
  async begin(source: Source, signal: AbortSignal, solver: Solver): Promise<void> {
    const { config, folder, file } = this;
    const hasRecords = !new WindowFolder(join(folder, 'window')).isEmpty || solver.stream?.hasState(folder);
    if (!source.isFinite && !(hasRecords && existsSync(file.path))) {
      // The fit is set aside, so that a restart during the rebuild does not mistake the state for a complete one.
      if (existsSync(file.path)) await rename(file.path, this.lastGoodPath);
      const published = await publishedHeaderOf(config);
      await this.catchUp.begin(config, source, (await peekModel(this.lastGoodPath)) ?? published, signal);
    }
    this.maySeedAnswer = !this.catchUp.isPending;
  }

  problems(): Problem[] {
    const rebuild = this.catchUp.problem();
    const hasFallback = this.served.problems?.().every(({ severity }) => severity === 'warning');
    if (!rebuild) return [];
    return [{ ...rebuild, severity: hasFallback ? 'warning' : rebuild.severity }];
  }

  private get lastGoodPath(): string {
    return lastGoodPathIn(this.folder);
  }

  private async openFallback(): Promise<WatchedFile | undefined> {
    if (!this.hasCallers) return undefined;
    const { config, log } = this;
    if (existsSync(this.lastGoodPath)) return watchFile(this.lastGoodPath, config, log);
    const seed = this.maySeedAnswer ? config.model.from : undefined;
    return (await watchPublished(config, log)) ?? (seed ? watchFile(seed, config, log) : undefined);
  }

  /** Loads the model that an earlier run left in the state folder. If the file is damaged, the next fit replaces it. */
  async restore(): Promise<void> {
    if (!existsSync(this.file.path)) return;
    try {
      await this.file.load();
      const { blocks, names, ...header } = await readModel(this.file.path);
      const copiedBlocks: Int32Array[] = [];
      const nameBytes: Uint8Array | undefined = await names?.();
      for await (const block of blocks) copiedBlocks.push(block.slice());
      const sections = await copySections(header.sections);
      this.model = { ...header, sections, blocks: copiedBlocks, names: nameBytes && (async () => nameBytes) };
    } catch (error) {
      this.log.warn(`${messageOf(error)} There is no model until the next fit.`);
    }
  }

  async adopt(model: Model): Promise<void> {
    await writeModel(this.file.path, model);
    await this.file.load();
    this.model = model;
    this.versions++;
    await rm(this.lastGoodPath, { force: true });
  }

  async close(): Promise<void> {
    await this.served.close();
    if (!this.config.state.dir) await rm(this.folder, { recursive: true, force: true });
  }
}
