import { messageOf } from '../../base/errors.js';
import { type Log, SILENT_LOG } from '../../base/log.js';
import { sleep } from '../../base/waiting.js';
import type { BaselineFigures } from '../../learning/evaluation/baseline.js';
import type { EvaluationPlan } from '../../learning/evaluation/breakdown.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import type { ColumnSupplier } from '../../serving/column-supplier.js';
import { formatCount, formatFigures } from '../monitoring/progress.js';
import type { HeldOutView } from '../monitoring/view.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { ShardGroup } from '../shards/shard-group.js';
import type { Assignment } from '../workers/learner.js';
import { ThreadPool } from '../workers/pool.js';
import { scoreHeldOut } from './held-out.js';
import { openForScoring } from './scoring.js';

/** Until the shards are ready for scoring, the watch tries at least this often. */
const SOON_MS = 10_000;

export interface HeldOutOptions {
  settings: NonNullable<PipelineConfig['evaluation']['heldOut']>;
  plan: EvaluationPlan;
  input: PipelineConfig['input'];
  decoders: LoadedDecoders;
  shards: ShardGroup;
  supplier: ColumnSupplier | undefined;
  log: Log;
  /** Returns an assignment that only scores, or undefined while the shards are not ready. */
  assignment(): Assignment | undefined;
}

/** Scores fixed files with the live weights at an interval. Each scoring starts a thread, and ends it afterwards. */
export class HeldOutWatch implements HeldOutView {
  figures: Figures | undefined;
  baseline: BaselineFigures | undefined;
  time: number | undefined;
  failures = 0;
  private readonly closing = new AbortController();
  private pool: ThreadPool | undefined;

  private constructor(private readonly options: HeldOutOptions) {}

  /** Fails at once if the files are not there. */
  static async start(options: HeldOutOptions): Promise<HeldOutWatch> {
    await openForScoring(options.settings.files, options.input, options.decoders, options.log);
    const watch = new HeldOutWatch(options);
    void watch.repeat();
    return watch;
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.pool?.close();
  }

  private async repeat(): Promise<void> {
    const { settings, log } = this.options;
    const { signal } = this.closing;
    for (let hasScored = false; ; ) {
      await sleep(hasScored ? settings.every : Math.min(settings.every, SOON_MS), signal);
      if (signal.aborted) return;
      const assignment = this.options.assignment();
      hasScored = assignment !== undefined;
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
    const { settings, input, decoders, shards, supplier, log } = this.options;
    // The files are the same each time, so warnings about them are logged only until the first success.
    const fileLog = this.figures ? SILENT_LOG : log;
    const pool = new ThreadPool(1, fileLog);
    this.pool = pool;
    try {
      const source = await openForScoring(settings.files, input, decoders, fileLog, { supplier });
      await pool.open(shards.connect, input);
      await pool.assign({ ...assignment, segmentColumns: [] });
      const options = { plan: this.options.plan, maxRejectedShare: input.maxRejectedShare, log: fileLog };
      const { evaluation } = await scoreHeldOut(source, assignment.spec, pool, options);
      this.figures = evaluation.figures;
      this.baseline = evaluation.breakdown.baseline;
      this.time = Date.now() / 1000;
      log.info(`Held out: ${formatFigures(this.figures)} on ${formatCount(this.figures.examples)} examples`);
    } finally {
      await pool.close();
    }
  }
}
