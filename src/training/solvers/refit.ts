import { FreshetError, messageOf } from '../../base/errors.js';
import { linkedAbort, sleep } from '../../base/waiting.js';
import { settleAll } from '../../parameter-server/client/shard-client.js';
import type { Records } from '../../records/parser.js';
import { formatCount } from '../monitoring/progress.js';
import { formatSolver, type RefitView } from '../monitoring/solver-figures.js';
import { Totals } from '../monitoring/totals.js';
import type { DataSet } from './data-set.js';
import type { Chunk } from './record-window.js';
import type { Fit } from './solver.js';
import type { WindowHeader } from './window-folder.js';
import { type WindowParts, WindowReader } from './window-reader.js';

const LOOK_EVERY_MS = 250;
const HEARTBEAT_MS = 1000;

export interface RefitParts extends WindowParts {
  fit(data: DataSet, stop: AbortSignal): Promise<Fit | undefined>;
  /** Makes a model the one that is served and published. */
  adopt(fit: Fit): Promise<void>;
}

/** The window's records were counted when they came, so what a fit makes of them goes no further. */
function dataSetOf(chunks: Records[], stop: AbortSignal): DataSet {
  let next = 0;
  return {
    identity: undefined,
    async feed(_, lanes, read) {
      const totals = new Totals();
      const lane = async (): Promise<void> => {
        while (next < chunks.length && !stop.aborted) {
          const { examples, positives } = await read(chunks[next], next++);
          totals.examples += examples;
          totals.positives += positives;
        }
      };
      next = 0;
      await settleAll(Array.from({ length: lanes }, lane));
      return totals.counts();
    },
    recall() {},
    progress: () => next / chunks.length,
  };
}

/** Keeps a model fitted to the latest records of a stream. Reading and scoring go on while a fit runs. */
export class Refit implements RefitView {
  fits = 0;
  failures = 0;
  seconds: number | undefined;
  private readonly reader: WindowReader;
  /** When the last fit began, with the examples that had been read and that the window held. */
  private last: { at: number; read: number; held: number } | undefined;

  constructor(
    private readonly parts: RefitParts,
    header: WindowHeader,
    chunks: Chunk[],
  ) {
    this.reader = new WindowReader(parts, header, chunks);
  }

  get windowExamples(): number {
    return this.reader.window.count;
  }

  get windowBytes(): number {
    return this.reader.window.bytes;
  }

  async run(stop: AbortSignal): Promise<void> {
    const { reader } = this;
    const { intake, onSaved } = this.parts;
    const [ending, unlink] = linkedAbort(stop);
    const { signal } = ending;
    const repeat = async (every: number, step: () => Promise<void>): Promise<void> => {
      for (await sleep(every, signal); !signal.aborted; await sleep(every, signal)) await step();
    };
    const loops = [
      reader.follow(signal),
      repeat(LOOK_EVERY_MS, async () => (this.isDue() ? this.refit(signal) : undefined)),
      repeat(HEARTBEAT_MS, () => reader.acknowledge(false)),
      repeat(intake.parts.config.state.every, () =>
        reader.save().then(
          () => onSaved(undefined),
          (error: unknown) => onSaved(messageOf(error)),
        ),
      ),
    ];
    await settleAll(loops.map((loop) => loop.finally(() => ending.abort()))).finally(unlink);
    await reader.save();
    await reader.acknowledge(true);
    if (stop.aborted) return;
    // A model of all that the source held is as good as it can get.
    this.parts.catchUp.end();
    if (this.hasNews()) await this.refit(stop);
  }

  private hasNews(): boolean {
    const { totals, config } = this.parts.intake.parts;
    const { count, isFull } = this.reader.window;
    return (count >= config.refit.minExamples || (isFull && count > 0)) && totals.examples !== this.last?.read;
  }

  /** A young window is also fitted each time that it doubles, so that a model of a few rows is not served for long. */
  private isDue(): boolean {
    const { last } = this;
    const { window, bookmark } = this.reader;
    if (!this.parts.catchUp.allows(bookmark.read, window.count, window.isFull) || !this.hasNews()) return false;
    return (
      !last ||
      Date.now() - last.at >= this.parts.intake.parts.config.refit.every ||
      this.windowExamples >= 2 * last.held
    );
  }

  private async refit(stop: AbortSignal): Promise<void> {
    const { fit, adopt, evaluator, intake, log } = this.parts;
    const began = { at: Date.now(), read: intake.parts.totals.examples, held: this.windowExamples };
    const data = dataSetOf(this.reader.window.snapshot(), stop);
    this.last = began;
    try {
      // Saved first, so that no restart can score a record with a model that has seen it.
      await this.reader.save();
      const fitted = await fit(data, stop);
      if (!fitted) return;
      await evaluator.use(fitted.model);
      await adopt(fitted);
      this.fits++;
      this.seconds = (Date.now() - began.at) / 1000;
      log.info(
        `Refitted on ${formatCount(began.held)} examples in ${this.seconds.toFixed(1)} s: ${formatSolver(fitted.figures)}`,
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
