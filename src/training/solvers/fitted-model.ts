import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import { type Edition, Publisher } from '../../extensions/publishing/publisher.js';
import { type Model, peekModel, readModel, writeModel } from '../../learning/model-file.js';
import { holdsRatings } from '../../models/nomad/stream/checkpoint.js';
import type { Source } from '../../records/stream/source.js';
import { WithFallback } from '../../serving/fallback.js';
import type { ModelSource } from '../../serving/predictor.js';
import { ownModelAt, PublishedFile } from '../../serving/published-file.js';
import { WatchedFile } from '../../serving/watched-file.js';
import { watchFile, watchPublished } from '../served-model.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { CatchUp } from './catch-up.js';
import { WindowFolder } from './window-folder.js';

/** A solver's newest model: in a file of its own that predictions are served from, and in `publish.file`. */
export class FittedModel {
  model: Model | undefined;
  publisher: Publisher | undefined;
  /** It answers from the published file, or else from the seed, until there is a fit. */
  readonly served: ModelSource;
  /** Whether anything asks for predictions. If not, no fallback file is loaded. */
  hasCallers = false;
  private readonly file: WatchedFile;
  private editions = 0;
  /** Set once it is known that the seed would not be served in place of a better model that was lost. */
  private maySeedAnswer = false;

  private constructor(
    private readonly config: PipelineConfig,
    private readonly folder: string,
    private readonly catchUp: CatchUp,
    private readonly log: Log,
  ) {
    this.file = new WatchedFile(join(folder, 'fitted.model'), log);
    this.served = new WithFallback(this.file, { openFile: () => this.openFallback() });
  }

  static async open(config: PipelineConfig, catchUp: CatchUp, log: Log): Promise<FittedModel> {
    const { state, publish } = config;
    const folder = state.dir ?? (await mkdtemp(join(tmpdir(), 'freshet-')));
    await mkdir(folder, { recursive: true });
    const fitted = new FittedModel(config, folder, catchUp, log);
    const newest = async (): Promise<Edition | undefined> =>
      fitted.model && { identity: String(fitted.editions), model: fitted.model };
    try {
      if (publish.file)
        fitted.publisher = new Publisher(
          { newest },
          await PublishedFile.claim(publish.file, config),
          publish.every,
          log,
        );
    } catch (error) {
      await fitted.close();
      throw error;
    }
    return fitted;
  }

  /** Call it once the source is open, and before anything is read. */
  async begin(source: Source, signal: AbortSignal): Promise<void> {
    const { config, folder, file } = this;
    const hasRecords = !new WindowFolder(join(folder, 'window')).isEmpty || holdsRatings(folder);
    if (!source.isFinite && !(hasRecords && existsSync(file.path))) {
      // The fit is set aside, so that a restart in mid-rebuild does not take the state for a whole one.
      if (existsSync(file.path)) await rename(file.path, this.lastGoodPath);
      const published = config.publish.file ? await ownModelAt(config.publish.file, config) : undefined;
      await this.catchUp.begin(config, source, (await peekModel(this.lastGoodPath)) ?? published, signal);
    }
    this.maySeedAnswer = !this.catchUp.isPending;
  }

  problems(): Problem[] {
    const rebuild = this.catchUp.problem();
    const hasFallback = this.served.problems?.().every(({ severity }) => severity === 'warning');
    const own = rebuild ? [{ ...rebuild, severity: hasFallback ? ('warning' as const) : rebuild.severity }] : [];
    return [...own, ...(this.publisher?.problems() ?? [])];
  }

  private get lastGoodPath(): string {
    return join(this.folder, 'last-good.model');
  }

  private async openFallback(): Promise<WatchedFile | undefined> {
    if (!this.hasCallers) return undefined;
    const { config, log } = this;
    if (existsSync(this.lastGoodPath)) return watchFile(this.lastGoodPath, config, log);
    const seed = this.maySeedAnswer ? config.model.from : undefined;
    return (await watchPublished(config, log)) ?? (seed ? watchFile(seed, config, log) : undefined);
  }

  /** Takes up the model that an earlier run left in the state folder. The next fit replaces one that is damaged. */
  async restore(): Promise<void> {
    if (!existsSync(this.file.path)) return;
    try {
      await this.file.load();
      const { blocks, names, ...header } = await readModel(this.file.path);
      const held: Int32Array[] = [];
      const named: Uint8Array | undefined = await names?.();
      for await (const block of blocks) held.push(block.slice());
      this.model = { ...header, blocks: held, names: named && (async () => named) };
    } catch (error) {
      this.log.warn(`${messageOf(error)} There is no model until the next fit.`);
    }
  }

  /** Serves the model, and publishes it now or, with `isPassing`, at the next `publish.every`. */
  async adopt(model: Model, isPassing = false): Promise<void> {
    await writeModel(this.file.path, model);
    await this.file.load();
    this.model = model;
    this.editions++;
    await rm(this.lastGoodPath, { force: true });
    if (!isPassing) await this.publisher?.publishNow();
  }

  async close(): Promise<void> {
    await Promise.all([this.publisher?.close(), this.served.close()]);
    if (!this.config.state.dir) await rm(this.folder, { recursive: true, force: true });
  }
}
