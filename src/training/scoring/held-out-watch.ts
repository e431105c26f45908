import { messageOf } from '../../base/errors.js';
import { forwardingLog, type Log } from '../../base/log.js';
import { sleep } from '../../base/waiting.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import { formatCount, formatFigures } from '../monitoring/progress.js';
import type { HeldOutView } from '../monitoring/view.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { ShardGroup } from '../shard-group.js';
import type { Assignment } from '../workers/learner.js';
import { ThreadPool } from '../workers/pool.js';
import { scoreHeldOut } from './held-out.js';
import { openForScoring } from './scoring.js';

/** The first scoring, and the next after one that could not be done, come no later than this. */
const SOON_MS = 10_000;

export interface HeldOutParts {
  settings: NonNullable<PipelineConfig['evaluation']['heldOut']>;
  input: PipelineConfig['input'];
  decoders: LoadedDecoders;
  shards: ShardGroup;
  log: Log;
  /** An assignment that only scores; undefined while the shards are not ready. */
  assignment(): Assignment | undefined;
}

/** Scores fixed files with the live weights at an interval, on a thread that lives only meanwhile. */
export class HeldOutWatch implements HeldOutView {
  figures: Figures | undefined;
  time: number | undefined;
  failures = 0;
  private readonly closing = new AbortController();
  private pool: ThreadPool | undefined;

  private constructor(private readonly parts: HeldOutParts) {}

  /** Fails at once if the files are not there. */
  static async start(parts: HeldOutParts): Promise<HeldOutWatch> {
    await openForScoring(parts.settings.files, parts.input, parts.decoders, parts.log);
    const watch = new HeldOutWatch(parts);
    void watch.repeat();
    return watch;
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.pool?.close();
  }

  private async repeat(): Promise<void> {
    const { settings, log } = this.parts;
    const { signal } = this.closing;
    for (let isDone = false; ; ) {
      await sleep(isDone ? settings.every : Math.min(settings.every, SOON_MS), signal);
      if (signal.aborted) return;
      const assignment = this.parts.assignment();
      isDone = assignment !== undefined;
      try {
        if (assignment) await this.score(assignment);
      } catch (error) {
        if (signal.aborted) return;
        this.failures++;
        log.warn(`evaluation.heldOut was not scored, and will be tried at the next interval: ${messageOf(error)}`);
      }
    }
  }

  private async score(assignment: Assignment): Promise<void> {
    const { settings, input, decoders, shards, log } = this.parts;
    // The files are the same each time, and so would be the lines about them.
    const fileLog = this.figures ? forwardingLog(() => {}) : log;
    const pool = new ThreadPool(1, fileLog);
    this.pool = pool;
    try {
      const source = await openForScoring(settings.files, input, decoders, fileLog);
      await pool.open(shards.connect, input);
      await pool.assign(assignment);
      this.figures = (await scoreHeldOut(source, assignment.spec, pool, input.maxRejectedShare, fileLog)).champion;
      this.time = Date.now() / 1000;
      log.info(`Held out: ${formatFigures(this.figures)} on ${formatCount(this.figures.examples)} examples`);
    } finally {
      await pool.close();
    }
  }
}
