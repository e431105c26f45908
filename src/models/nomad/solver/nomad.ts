import { type LoadedDecoders, loadDecoders } from '../../../records/decoders.js';
import type { SolverFigures } from '../../../training/monitoring/solver-figures.js';
import { digestOf } from '../../../training/solvers/saved-progress.js';
import type { Fit, Solver, SolverJob } from '../../../training/solvers/solver.js';
import { RatingReader } from '../input/rating-reader.js';
import { ratingsOf } from '../settings.js';
import { Crew } from './crew.js';
import type { RatingStore } from './ledger.js';
import type { Ending, EpochSums } from './messages.js';
import { RatingLog } from './rating-log.js';
import { lead } from './sessions.js';
import { createLedger, factorsToStartFrom, modelOf, sizeOf, taskOf } from './settings.js';
import type { Site } from './site.js';

/*
 * NOMAD: Yun, Yu, Hsieh, Vishwanathan and Dhillon, "Non-locking, stochastic multi-machine algorithm for asynchronous and
 * decentralized matrix completion", VLDB 2014. This is the fit of finite data; pipeline/ratings-stream.ts follows a stream.
 */

/** The probes are learned too from this share of the epochs on. */
const RELEASE = 0.6;

class Completion {
  fit: Fit | undefined;
  private readonly ledger: RatingStore;
  private readonly epochs: number;
  private readonly problem: string;
  private test: RatingLog | undefined;
  private hasRead = false;
  /** The epochs behind the ledger's rows. */
  private gathered = 0;
  private figures: SolverFigures = {};

  constructor(private readonly job: SolverJob) {
    const { config, previous, memoryLimit, data, spec } = job;
    const start = previous && factorsToStartFrom(config, previous, 'model.from');
    this.ledger = createLedger(config, Infinity, memoryLimit, start);
    this.epochs = ratingsOf(config).epochs;
    this.problem = digestOf(data.identity, spec, config.model, ratingsOf(config), config.seed, previous?.examples);
  }

  /** After the loss of a peer it is called again, and goes on from the rows that were last gathered. */
  async conduct(site: Site): Promise<Ending> {
    const { config, spec, stop } = this.job;
    if (!this.hasRead) await this.read();
    if (!stop.aborted && this.gathered < this.epochs) await this.train(site);
    if (this.gathered < this.epochs) return { wasStopped: true };
    const model = modelOf(config, spec, this.ledger);
    this.fit = { model, figures: { epoch: this.epochs, ...this.figures, ...sizeOf(model.factors) } };
    return {};
  }

  private async read(): Promise<void> {
    const { ledger } = this;
    const { config, spec, data, previous, saved, log, stop } = this.job;
    const decoders = await loadDecoders(config.input, log);
    stop.addEventListener('abort', decoders.cancel);
    const reader = new RatingReader(spec, 'learn', decoders);
    // In turn, since a later rating replaces an earlier one.
    let last: Promise<unknown> = Promise.resolve();
    await data.feed(spec, 1, (records) => {
      const reading = last.then(() => decoders.prepare?.(records)).then(() => ledger.read(reader, records));
      last = reading;
      return reading;
    });
    if (stop.aborted) return;
    ledger.log.dropReplaced(ledger.users.size, ledger.items.size);
    ledger.accept(ledger.log.waiting);
    const progress = await saved?.load(this.problem);
    const start = progress?.model.factors ?? previous?.factors;
    if (start) ledger.adopt(start);
    if (progress) log.info(`Resuming after epoch ${progress.step}`);
    this.gathered = progress?.step ?? 0;
    this.test = await this.readTest(reader, decoders);
    this.hasRead = true;
  }

  private async readTest(reader: RatingReader, decoders: LoadedDecoders): Promise<RatingLog | undefined> {
    const { users, items } = this.ledger;
    const { user, item } = reader;
    const test = new RatingLog(false);
    for await (const records of this.job.test?.() ?? []) {
      await decoders.prepare?.(records);
      reader.read(records, () => {
        const known = items.ids.find(item.data, 0, item.length);
        test.add(users.ids.find(user.data, 0, user.length), known < 0 ? items.size : known, reader.value);
      });
    }
    return test.end > 0 ? test : undefined;
  }

  private async train(site: Site): Promise<void> {
    const { ledger, epochs: all, job } = this;
    const { config, spec, saved, stop } = job;
    const { scale } = ledger.outline();
    const reported = new Map<number, EpochSums[]>();
    let done = this.gathered;
    const task = taskOf(config, ledger, {
      done,
      all,
      release: Math.ceil(RELEASE * all),
      tokens: ledger.items.size + 1,
    });
    const crew = new Crew(site, ledger, task, ({ epochs }) => {
      for (const sums of epochs) reported.set(sums.epoch, [...(reported.get(sums.epoch) ?? []), sums]);
      for (; reported.get(done + 1)?.length === site.homes.length; reported.delete(done)) {
        const total = (key: keyof EpochSums): number =>
          reported.get(done)?.reduce((sum, one) => sum + one[key], 0) ?? 0;
        const rmse = (errors: number, count: number): number | undefined =>
          count > 0 ? scale * Math.sqrt(errors / count) : undefined;
        this.figures = {
          epoch: ++done,
          trainRmse: rmse(total('train'), total('trained')),
          testRmse: rmse(total('test'), total('tested')),
        };
        job.report(this.figures);
      }
    });
    await crew.start(this.test);
    const startedAt = performance.now();
    let gatheredAt = startedAt;
    const gather = async (): Promise<void> => {
      await crew.gather();
      this.gathered = done;
      gatheredAt = performance.now();
    };
    const isDue = (): boolean =>
      saved ? saved.isDue : config.peers !== undefined && performance.now() - gatheredAt > config.state.every;
    while (done < all && !stop.aborted) {
      await crew.run();
      await site.until(() => done === all || (done > this.gathered && isDue()), stop);
      this.figures.updatesPerSecond = Math.round((1000 * crew.updates) / (performance.now() - startedAt));
      await gather();
      if (done < all && !stop.aborted) await crew.run();
      await saved?.save(this.problem, this.gathered, async () => modelOf(config, spec, ledger));
    }
  }
}

export const nomad: Solver = {
  async fit(job) {
    const completion = new Completion(job);
    await lead(job, (site) => completion.conduct(site));
    return completion.fit;
  },
};
