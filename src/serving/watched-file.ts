import { stat } from 'node:fs/promises';
import { failure, messageOf } from '../base/errors.js';
import type { Problem } from '../base/health.js';
import type { Log } from '../base/log.js';
import { sleep } from '../base/waiting.js';
import type { StrongFeature } from '../learning/model.js';
import { readModel } from '../learning/model-file.js';
import { strongestOf } from '../learning/strongest.js';
import type { ModelSource, ModelState, Predictor } from './predictor.js';
import { Predictors } from './predictors.js';
import { Refusal } from './refusal.js';

const MAX_OPENINGS = 5;

/** What tells one file at a path from the next. Links are followed, since a volume may be updated by moving one. */
async function stampOf(path: string): Promise<{ identity: string; writtenAt: number }> {
  const stats = await stat(path).catch(() => undefined);
  return { identity: [stats?.ino, stats?.size, stats?.mtimeMs, stats?.ctimeMs].join(), writtenAt: stats?.mtimeMs ?? 0 };
}

/** A model file, loaded again whenever it changes. The copy in use is replaced only by one that has loaded whole. */
export class WatchedFile implements ModelSource {
  private predictor: Predictor | undefined;
  private readonly known: ModelState = { source: 'file' };
  private tried: string | undefined;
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

  /** Of the model in use. */
  get name(): string | undefined {
    return this.predictor?.name;
  }

  current(): Predictor {
    if (this.predictor) return this.predictor;
    throw new Refusal('unavailable', 'No model file has been loaded yet. Try again once one is published.');
  }

  state(): ModelState {
    return { ...this.known, file: this.path, loads: this.loads, failedLoads: this.failedLoads };
  }

  problems(): Problem[] {
    const { predictor, path } = this;
    const { problem } = this.known;
    if (problem && (predictor || this.exists)) {
      const meanwhile = predictor ? ` Version ${predictor.version} stays in use.` : '';
      return [
        {
          code: 'model_file_unusable',
          severity: predictor ? 'warning' : 'error',
          cause: problem + meanwhile,
          remedy: 'Put a whole model file in its place. It is loaded as soon as it changes.',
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

  /** Names are not kept in memory, so the file is read again. */
  async strongest(most: number): Promise<StrongFeature[]> {
    return strongestOf(await readModel(this.path), most);
  }

  async load(): Promise<void> {
    for (let opening = 0; opening < MAX_OPENINGS; opening++) {
      const { identity, writtenAt } = await stampOf(this.path);
      this.tried = identity;
      this.exists = writtenAt > 0;
      const model = await readModel(this.path);
      let isOneFile = true;
      const { path } = this;
      // The header and the keys are read through two openings, and the file may be replaced between them.
      async function* blocks(): AsyncIterable<Int32Array> {
        let isFirst = true;
        for await (const block of model.blocks) {
          if (isFirst) isOneFile = (await stampOf(path)).identity === identity;
          if (!isOneFile) return;
          isFirst = false;
          yield block;
        }
      }
      const predictor = await this.predictors.load({ ...model, blocks: blocks() });
      if (!isOneFile) continue;
      if (this.loads === 0 || this.known.problem) this.log.info(`Serving ${path}, version ${predictor.version}`);
      this.predictor = predictor;
      this.loads++;
      Object.assign(this.known, { writtenAt, problem: undefined });
      return;
    }
    throw failure(`${this.path} changed each time that it was opened. Write it elsewhere, and rename it into place.`);
  }

  watch(every: number): void {
    const { signal } = this.closing;
    const follow = async (): Promise<void> => {
      for (; !signal.aborted; await sleep(every, signal)) {
        if ((await stampOf(this.path)).identity !== this.tried) await this.load().catch((error) => this.report(error));
      }
    };
    this.watching = follow();
  }

  private report(error: unknown): void {
    this.failedLoads++;
    this.known.problem = messageOf(error);
    const meanwhile = this.predictor ? `Version ${this.predictor.version} stays in use` : 'Waiting for it';
    this.log.warn(`${this.known.problem} ${meanwhile}.`);
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.watching;
  }
}
