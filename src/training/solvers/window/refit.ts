import { isDeepStrictEqual } from 'node:util';
import { FreshetError, messageOf } from '../../../base/errors.js';
import { linkedAbort, sleep } from '../../../base/waiting.js';
import type { Model } from '../../../learning/model.js';
import { settleAll } from '../../../parameter-server/client/shard-client.js';
import type { Records } from '../../../records/parser.js';
import type { ColumnSurvey } from '../../late-columns/survey.js';
import { formatCount } from '../../monitoring/progress.js';
import { formatSolver, type RefitView } from '../../monitoring/solver-figures.js';
import { Totals } from '../../monitoring/totals.js';
import type { DataSet } from '../data-set.js';
import type { Fitter } from '../fitter.js';
import type { Fit } from '../solver.js';
import type { Chunk } from './record-window.js';
import type { WindowHeader } from './window-folder.js';
import { type WindowContext, WindowReader } from './window-reader.js';

const CHECK_EVERY_MS = 250;
const HEARTBEAT_MS = 1000;

export interface RefitContext extends WindowContext {
  fitter: Fitter;
  survey: ColumnSurvey;
  /** Makes a model the one that is served and published. */
  adopt(model: Model): Promise<void>;
}

/** The window's records were counted when they arrived, so a fit's counts are not added to the run's totals. */
function dataSetOf(chunks: Records[], stop: AbortSignal): DataSet {
  let next = 0;
  return {
    identity: undefined,
    async feed(_, workers, read) {
      const totals = new Totals();
      const readChunks = async (): Promise<void> => {
        while (next < chunks.length && !stop.aborted) {
          const { examples, positives } = await read(chunks[next], next++);
          totals.examples += examples;
          totals.positives += positives;
        }
      };
      next = 0;
      await settleAll(Array.from({ length: workers }, readChunks));
      return totals.counts();
    },
    recall() {},
    progress: () => next / chunks.length,
  };
}

function latestRecords(chunks: Records[], wanted: number): Records[] {
  let surplus = chunks.reduce((sum, { count }) => sum + count, 0) - wanted;
  return chunks.flatMap((chunk) => {
    const first = Math.max(0, surplus);
    surplus -= chunk.count;
    const { count, starts, ends } = chunk;
    const labels = { labels: chunk.labels?.subarray(first), labelValues: chunk.labelValues?.subarray(first) };
    return first < count
      ? { ...chunk, ...labels, count: count - first, starts: starts.subarray(first), ends: ends.subarray(first) }
      : [];
  });
}

/** Keeps a model fitted to the latest records of a stream. Reading and scoring continue while a fit runs. */
export class Refit implements RefitView {
  fits = 0;
  failures = 0;
  seconds: number | undefined;
  private readonly reader: WindowReader;
  /** When the last fit began, how many examples had been read by then, and how many the window held. */
  private last: { at: number; read: number; windowExamples: number } | undefined;

  constructor(
    private readonly context: RefitContext,
    private readonly header: WindowHeader,
    chunks: Chunk[],
    private newestFit: Fit | undefined,
  ) {
    this.reader = new WindowReader(context, header, chunks);
  }

  get windowExamples(): number {
    return this.reader.window.count;
  }

  get windowBytes(): number {
    return this.reader.window.bytes;
  }

  /** Runs until a stop or the end of the source, and returns the newest fit. */
  async run(stop: AbortSignal): Promise<Fit | undefined> {
    const { reader } = this;
    const { onSaved } = this.context;
    const { config } = this.context.input.context;
    const [ending, unlink] = linkedAbort(stop);
    const { signal } = ending;
    const repeat = async (every: number, step: () => Promise<void>): Promise<void> => {
      for (;;) {
        await sleep(every, signal);
        if (signal.aborted) return;
        await step();
      }
    };
    const loops = [
      reader.follow(signal),
      repeat(CHECK_EVERY_MS, async () => (this.isDue() ? this.refit(signal) : undefined)),
      repeat(HEARTBEAT_MS, () => reader.acknowledge(false)),
      repeat(config.state.every, () =>
        reader.save().then(
          () => onSaved(undefined),
          (error: unknown) => onSaved(messageOf(error)),
        ),
      ),
    ];
    await settleAll(loops.map((loop) => loop.finally(() => ending.abort()))).finally(unlink);
    await reader.save();
    await reader.acknowledge(true);
    if (stop.aborted) return this.newestFit;
    // The source has ended, so there is nothing more for a rebuild to wait for.
    this.context.catchUp.end();
    if (this.hasNewExamples()) await this.refit(stop);
    return this.newestFit;
  }

  private hasNewExamples(): boolean {
    const { config } = this.context.input.context;
    const { count, isFull } = this.reader.window;
    return (count >= config.refit.minExamples || (isFull && count > 0)) && this.reader.added !== this.last?.read;
  }

  /** A growing window is also fitted whenever it doubles, so that a model of a few rows is not served for long. */
  private isDue(): boolean {
    const { last } = this;
    const { window, positions } = this.reader;
    if (!this.context.catchUp.allows(positions.read, window.count, window.isFull) || !this.hasNewExamples())
      return false;
    return (
      !last ||
      Date.now() - last.at >= this.context.input.context.config.refit.every ||
      this.windowExamples >= 2 * last.windowExamples
    );
  }

  /** The decisions go into the header, which is saved with the window. */
  private async decideColumns(chunks: Records[]): Promise<void> {
    const { survey } = this.context;
    for (const records of chunks) if (survey.wants(records.layout)) await survey.observe(records);
    const spec = survey.decide();
    if (!isDeepStrictEqual(spec, this.header.spec)) this.reader.positions.isDirty = true;
    this.header.spec = spec;
  }

  private async refit(stop: AbortSignal): Promise<void> {
    const { fitter, adopt, evaluator, log } = this.context;
    const began = { at: Date.now(), read: this.reader.added, windowExamples: this.windowExamples };
    const chunks = this.reader.window.snapshot();
    const data = dataSetOf(chunks, stop);
    const unsurveyed = latestRecords(chunks, this.last ? began.read - this.last.read : Infinity);
    this.last = began;
    try {
      await this.decideColumns(unsurveyed);
      // The window is saved first, so that no restart can score a record with a model that has learned it.
      await this.reader.save();
      const fitted = await fitter.fit(this.header.spec, data, stop, this.newestFit?.model);
      if (!fitted) return;
      await evaluator.use(fitted.model);
      await adopt(fitted.model);
      this.newestFit = fitted;
      this.fits++;
      this.seconds = (Date.now() - began.at) / 1000;
      log.info(
        `Refitted on ${formatCount(began.windowExamples)} examples in ${this.seconds.toFixed(1)} s: ${formatSolver(fitted.figures)}`,
      );
    } catch (error) {
      const isExpected =
        error instanceof FreshetError ? error.code !== 'usage' : (error as NodeJS.ErrnoException).syscall;
      if (!isExpected) throw error;
      this.failures++;
      log.warn(`The window was not refitted, and the model stays as it was: ${messageOf(error)}`);
    }
  }
}
