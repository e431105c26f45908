import { failure, messageOf } from '../base/errors.js';
import type { Problem } from '../base/health.js';
import type { Log } from '../base/log.js';
import { infoOf } from '../base/storage/files.js';
import { isOutOfReach } from '../base/storage/storage.js';
import { sleep, unlessAborted } from '../base/waiting.js';
import type { StrongFeature } from '../learning/model.js';
import { readModel } from '../learning/model-file.js';
import { strongestOf } from '../learning/strongest.js';
import type { ModelSource, ModelState, Predictor } from './predictor.js';
import { Predictors } from './predictors.js';
import { Refusal } from './refusal.js';

const MAX_LOAD_ATTEMPTS = 5;

/** Identifies the file that is at a path. Symbolic links are followed, since a volume may be updated by swapping one. */
async function stampOf(path: string): Promise<{ identity: string; writtenAt: number }> {
  // Any other failure is reported by the attempt to load the file.
  const info = await infoOf(path).catch((error: unknown) => (isOutOfReach(error) ? Promise.reject(error) : undefined));
  return { identity: info?.version ?? '', writtenAt: info?.modifiedAt ?? 0 };
}

/** A model file, loaded again whenever it changes. The copy in use is replaced only by one that has loaded completely. */
export class WatchedFile implements ModelSource {
  private predictor: Predictor | undefined;
  /** When the file in use was written, in epoch milliseconds. */
  private writtenAt: number | undefined;
  /** Why the last load failed, if it did. */
  private problem: string | undefined;
  /** Why S3 could not be asked at the last poll, if it could not. */
  private outage: string | undefined;
  private lastTriedIdentity: string | undefined;
  private exists = false;
  private loads = 0;
  private failedLoads = 0;
  private readonly closing = new AbortController();
  private watching: Promise<void> | undefined;

  constructor(
    readonly path: string,
    private readonly log: Log,
    private readonly predictors = new Predictors(),
  ) {}

  /** The name of the model in use. */
  get name(): string | undefined {
    return this.predictor?.name;
  }

  current(): Predictor {
    if (this.predictor) return this.predictor;
    throw new Refusal('unavailable', 'No model file has been loaded yet. Try again once one is published.');
  }

  state(): ModelState {
    const { writtenAt, outage, problem, path, loads, failedLoads } = this;
    return { source: 'file', writtenAt, problem: outage ?? problem, file: path, loads, failedLoads };
  }

  problems(): Problem[] {
    const { predictor, path, outage } = this;
    const problem = outage ?? this.problem;
    if (problem && (predictor || this.exists || outage)) {
      const meanwhile = predictor ? ` Version ${predictor.version} stays in use.` : '';
      return [
        {
          code: 'model_file_unusable',
          severity: predictor ? 'warning' : 'error',
          cause: problem + meanwhile,
          remedy: outage
            ? 'Restore this process’s access to S3. The newest version is loaded as soon as it can be read.'
            : 'Put a whole model file in its place. It is loaded as soon as it changes.',
        },
      ];
    }
    if (predictor) return [];
    return [
      {
        code: 'no_model',
        severity: 'error',
        cause: `There is no model in ${path} yet.`,
        remedy: 'Predictions start once a trainer has written one.',
      },
    ];
  }

  /** Feature names are not kept in memory, so the file is read again. */
  async strongest(limit: number): Promise<StrongFeature[]> {
    return strongestOf(await readModel(this.path), limit);
  }

  async load(): Promise<void> {
    for (let attempt = 0; attempt < MAX_LOAD_ATTEMPTS; attempt++) {
      const { identity, writtenAt } = await stampOf(this.path);
      this.lastTriedIdentity = identity;
      this.exists = writtenAt > 0;
      const model = await readModel(this.path);
      let isSameFile = true;
      const { path } = this;
      // The file is opened once for the header and again for the keys, and may be replaced in between.
      async function* blocks(): AsyncIterable<Int32Array> {
        let isFirst = true;
        for await (const block of model.blocks) {
          if (isFirst) isSameFile = (await stampOf(path)).identity === identity;
          if (!isSameFile) return;
          isFirst = false;
          yield block;
        }
      }
      const predictor = await this.predictors.load({ ...model, blocks: blocks() }).catch(async (error: unknown) => {
        if (isOutOfReach(error) || (await stampOf(path)).identity === identity) throw error;
      });
      if (!predictor || !isSameFile) continue;
      if (this.loads === 0 || this.problem) this.log.info('Serving a model file', { path, version: predictor.version });
      this.predictor = predictor;
      this.loads++;
      this.writtenAt = writtenAt;
      this.problem = undefined;
      return;
    }
    throw failure(`${this.path} changed each time that it was opened. Write it elsewhere, and rename it into place.`);
  }

  watch(every: number): void {
    const { signal } = this.closing;
    const poll = async (): Promise<void> => {
      while (!signal.aborted) {
        // A download may be waiting for S3, which must not hold up a stop.
        await unlessAborted(this.loadIfChanged(), signal);
        await sleep(every, signal);
      }
    };
    this.watching = poll();
  }

  private async loadIfChanged(): Promise<void> {
    const { lastTriedIdentity } = this;
    try {
      if ((await stampOf(this.path)).identity !== lastTriedIdentity) await this.load();
      this.endOutage();
    } catch (error) {
      if (this.closing.signal.aborted) return;
      // A failure of S3 says nothing against this version, so it is tried again.
      if (isOutOfReach(error)) this.lastTriedIdentity = lastTriedIdentity;
      this.reportFailure(error);
    }
  }

  private endOutage(): void {
    if (this.outage) this.log.info('The model file can be reached again', { path: this.path });
    this.outage = undefined;
  }

  private reportFailure(error: unknown): void {
    const message = messageOf(error);
    const meanwhile = this.predictor ? `Version ${this.predictor.version} stays in use` : 'Waiting for it';
    const isOutage = isOutOfReach(error);
    this.failedLoads++;
    // An outage fails every poll, and is logged once.
    if (!isOutage || !this.outage) this.log.warn(`${message} ${meanwhile}.`);
    this.outage = isOutage ? message : undefined;
    if (!isOutage) this.problem = message;
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.watching;
  }
}
