import { createHash } from 'node:crypto';
import { mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import type { Model } from '../../learning/model.js';
import { countKeys, readModel, writeModel } from '../../learning/model-file.js';

/** Saving takes about this share of the time, unless `state.every` asks for more frequent saves. */
const SHARE_OF_TIME = 0.05;
const FILE_NAME = /^progress-([\da-f]+)-(\d+)\.model$/;

/**
 * Returns a short hash of JSON values. Digests are stored, so the values' key order must not change between releases.
 */
export const digestOf = (...parts: unknown[]): string =>
  createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 24);

/**
 * Keeps an unfinished fit as a model file, whose name holds the problem's digest and the passes or rounds completed.
 */
export class SavedProgress {
  private dueAt = 0;

  constructor(
    readonly folder: string,
    private readonly every: number,
    private readonly log: Log,
  ) {}

  get isDue(): boolean {
    return performance.now() >= this.dueAt;
  }

  /** `problem` is a digest of everything that the result depends on. Files of other problems are ignored. */
  async load(problem: string): Promise<{ step: number; model: Model } | undefined> {
    const found = (await this.list()).filter((file) => file.problem === problem).sort((a, b) => b.step - a.step);
    for (const { path, step } of found) {
      try {
        const model = await readModel(path);
        await countKeys(model);
        return { step, model };
      } catch (error) {
        this.log.warn(`${messageOf(error)} The fit continues without it.`);
      }
    }
    return undefined;
  }

  /** Replaces what was saved before. */
  async save(problem: string, step: number, getModel: () => Promise<Model>): Promise<void> {
    const startedAt = performance.now();
    const path = join(this.folder, `progress-${problem}-${step}.model`);
    await mkdir(this.folder, { recursive: true });
    await writeModel(path, await getModel());
    for (const file of await this.list()) if (file.path !== path) await rm(file.path, { force: true });
    this.dueAt = performance.now() + Math.min(this.every, (performance.now() - startedAt) / SHARE_OF_TIME);
  }

  private async list(): Promise<{ path: string; problem: string; step: number }[]> {
    return (await readdir(this.folder).catch(() => [])).flatMap((name) => {
      const match = FILE_NAME.exec(name);
      return match ? [{ path: join(this.folder, name), problem: match[1], step: Number(match[2]) }] : [];
    });
  }
}
