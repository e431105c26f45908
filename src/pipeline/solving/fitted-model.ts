import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { PipelineConfig } from '../../config/schema.js';
import { messageOf } from '../../errors.js';
import type { Log } from '../../log.js';
import { type Edition, Publisher } from '../../serving/publisher.js';
import { WatchedFile } from '../../serving/watched-file.js';
import { type Model, readModel, writeModel } from '../../storage/model-file.js';

/** A solver's newest model: in a file of its own that predictions are served from, and in `publish.file`. */
export class FittedModel {
  model: Model | undefined;
  publisher: Publisher | undefined;
  readonly served: WatchedFile;
  private readonly path: string;
  private editions = 0;

  private constructor(
    private readonly folder: string,
    private readonly isTemporary: boolean,
    private readonly log: Log,
  ) {
    this.path = join(folder, 'fitted.model');
    this.served = new WatchedFile(this.path, log);
  }

  static async open({ state, publish }: PipelineConfig, log: Log): Promise<FittedModel> {
    const folder = state.dir ?? (await mkdtemp(join(tmpdir(), 'freshet-')));
    await mkdir(folder, { recursive: true });
    const fitted = new FittedModel(folder, !state.dir, log);
    const newest = async (): Promise<Edition | undefined> =>
      fitted.model && { identity: String(fitted.editions), model: fitted.model };
    try {
      if (publish.file) fitted.publisher = await Publisher.start({ newest }, publish.file, publish.every, log);
    } catch (error) {
      await fitted.close();
      throw error;
    }
    return fitted;
  }

  /** Takes up the model that an earlier run left in the state folder. The next fit replaces one that is damaged. */
  async restore(): Promise<void> {
    if (!existsSync(this.path)) return;
    try {
      await this.served.load();
      const { blocks, names, ...header } = await readModel(this.path);
      const [held, named]: [Int32Array[], Uint8Array | undefined] = [[], await names?.()];
      for await (const block of blocks) held.push(block.slice());
      this.model = { ...header, blocks: held, names: named && (async () => named) };
    } catch (error) {
      this.log.warn(`${messageOf(error)} There is no model until the next fit.`);
    }
  }

  /** One that is soon replaced is published at the usual interval. */
  async adopt(model: Model, isPassing = false): Promise<void> {
    await writeModel(this.path, model);
    await this.served.load();
    this.model = model;
    this.editions++;
    if (!isPassing) await this.publisher?.publishNow();
  }

  async close(): Promise<void> {
    await this.publisher?.close();
    if (this.isTemporary) await rm(this.folder, { recursive: true, force: true });
  }
}
