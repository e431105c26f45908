import { createHash } from 'node:crypto';
import { mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import type { Model } from '../../learning/model.js';
import { countKeys, readModel, writeModel } from '../../learning/model-file.js';

/** Saving takes at most about this share of the time, unless the interval asks for more. */
const SHARE_OF_TIME = 0.05;
const FILE_NAME = /^progress-([\da-f]+)-(\d+)\.model$/;

/** A short name for settings and identities, which changes when any of them does. */
export const digestOf = (...parts: unknown[]): string =>
  createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 24);

/** An unfinished fit, kept as a model file that is named for its problem and for the passes or rounds behind it. */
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

  /** `problem` is a digest of all that the result depends on. What another problem left is not offered. */
  async load(problem: string): Promise<{ step: number; model: Model } | undefined> {
    const found = (await this.list()).filter((file) => file.problem === problem).sort((a, b) => b.step - a.step);
    for (const { path, step } of found) {
      try {
        const model = await readModel(path);
        await countKeys(model);
        return { step, model };
      } catch (error) {
        this.log.warn(`${messageOf(error)} The fit goes on without it.`);
      }
    }
    return undefined;
  }

  /** Replaces what was saved before. */
  async save(problem: string, step: number, take: () => Promise<Model>): Promise<void> {
    const startedAt = performance.now();
    const path = join(this.folder, `progress-${problem}-${step}.model`);
    await mkdir(this.folder, { recursive: true });
    await writeModel(path, await take());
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
