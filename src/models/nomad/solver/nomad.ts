import { type LoadedDecoders, loadDecoders } from '../../../records/decoders.js';
import type { SolverFigures } from '../../../training/monitoring/solver-figures.js';
import { digestOf } from '../../../training/solvers/saved-progress.js';
import type { Fit, Solver, SolverJob } from '../../../training/solvers/solver.js';
import { RatingReader } from '../input/rating-reader.js';
import { ratingsOf } from '../settings.js';
import { Coordinator } from './coordinator.js';
import type { EpochSums, RunEnding } from './messages.js';
import type { PeerNode } from './peer-node.js';
import { RatingLog } from './rating-log.js';
import type { RatingStore } from './rating-store.js';
import { runAsLeader } from './sessions.js';
import { createRatingStore, factorsToStartFrom, modelOf, sizeOf, taskOf } from './settings.js';

/*
 * NOMAD: Yun, Yu, Hsieh, Vishwanathan and Dhillon, "Non-locking, stochastic multi-machine algorithm for asynchronous
 * and decentralized matrix completion", VLDB 2014.
 *
 * Each user has an owner: the worker that holds the user's factors and ratings. Each item's factors travel from worker
 * to worker as an item token. In a visit, the worker that holds a token runs SGD on its own ratings of that item, and
 * then passes the token on. No row is shared, so nothing is locked. A peer is a process. Peer 0 is the leader, which
 * reads the data and gathers the model.
 *
 * This file fits finite data. For streams, see ../stream/ratings-stream.ts.
 */

/** After this fraction of the epochs, the held-out probe ratings are learned too. */
const PROBE_EPOCH_FRACTION = 0.6;

/** The leader's side of a fit of finite data. */
class FiniteFit {
  fit: Fit | undefined;
  private readonly store: RatingStore;
  private readonly epochs: number;
  private readonly digest: string;
  private test: RatingLog | undefined;
  private hasRead = false;
  /** The epochs that the store's rows reflect. */
  private gathered = 0;
  private figures: SolverFigures = {};

  constructor(private readonly job: SolverJob) {
    const { config, previous, memoryLimit, data, spec } = job;
    const start = previous && factorsToStartFrom(config, previous, 'model.from');
    this.store = createRatingStore(config, Infinity, memoryLimit, start);
    this.epochs = ratingsOf(config).epochs;
    this.digest = digestOf(data.identity, spec, config.model, ratingsOf(config), config.seed, previous?.examples);
  }

  /** Trains for one session with the peers. After a peer is lost, it is called again and resumes from the last gather. */
  async leadSession(node: PeerNode): Promise<RunEnding> {
    const { config, spec, stop } = this.job;
    if (!this.hasRead) await this.read();
    if (!stop.aborted && this.gathered < this.epochs) await this.train(node);
    if (this.gathered < this.epochs) return { wasStopped: true };
    const model = modelOf(config, spec, this.store);
    this.fit = { model, figures: { epoch: this.epochs, ...this.figures, ...sizeOf(model.factors) } };
    return {};
  }

  private async read(): Promise<void> {
    const { store } = this;
    const { config, spec, data, previous, saved, log, stop } = this.job;
    const decoders = await loadDecoders(config.input, log);
    stop.addEventListener('abort', decoders.cancel);
    const reader = new RatingReader(spec, 'learn', decoders);
    // Batches are read strictly in order, since a later rating replaces an earlier one.
    let last: Promise<unknown> = Promise.resolve();
    await data.feed(spec, 1, (records) => {
      const reading = last.then(() => decoders.prepare?.(records)).then(() => store.read(reader, records));
      last = reading;
      return reading;
    });
    if (stop.aborted) return;
    store.log.dropReplaced(store.users.size, store.items.size);
    store.accept(store.log.waiting);
    const progress = await saved?.load(this.digest);
    const start = progress?.model.factors ?? previous?.factors;
    if (start) store.adopt(start);
    if (progress) log.info(`Resuming after epoch ${progress.step}`);
    this.gathered = progress?.step ?? 0;
    this.test = await this.readTest(reader, decoders);
    this.hasRead = true;
  }

  private async readTest(reader: RatingReader, decoders: LoadedDecoders): Promise<RatingLog | undefined> {
    const { users, items } = this.store;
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

  private async train(node: PeerNode): Promise<void> {
    const { store, epochs: all, job } = this;
    const { config, spec, saved, stop } = job;
    const { scale } = store.stats();
    const reported = new Map<number, EpochSums[]>();
    let done = this.gathered;
    const task = taskOf(config, store, {
      done,
      all,
      release: Math.ceil(PROBE_EPOCH_FRACTION * all),
      tokens: store.items.size + 1,
    });
    const coordinator = new Coordinator(node, store, task, ({ epochs }) => {
      for (const sums of epochs) reported.set(sums.epoch, [...(reported.get(sums.epoch) ?? []), sums]);
      // An epoch is finished once every worker has reported it.
      while (reported.get(done + 1)?.length === node.peerOfWorker.length) {
        done++;
        const byWorker = reported.get(done) as EpochSums[];
        reported.delete(done);
        const total = (key: keyof EpochSums): number => byWorker.reduce((sum, sums) => sum + sums[key], 0);
        const rmse = (errors: number, count: number): number | undefined =>
          count > 0 ? scale * Math.sqrt(errors / count) : undefined;
        this.figures = {
          epoch: done,
          trainRmse: rmse(total('train'), total('trained')),
          testRmse: rmse(total('test'), total('tested')),
        };
        job.report(this.figures);
      }
    });
    await coordinator.start(this.test);
    const startedAt = performance.now();
    let gatheredAt = startedAt;
    const gather = async (): Promise<void> => {
      await coordinator.gather();
      this.gathered = done;
      gatheredAt = performance.now();
    };
    const isDue = (): boolean =>
      saved ? saved.isDue : config.peers !== undefined && performance.now() - gatheredAt > config.state.every;
    while (done < all && !stop.aborted) {
      await coordinator.run();
      await node.until(() => done === all || (done > this.gathered && isDue()), stop);
      this.figures.updatesPerSecond = Math.round((1000 * coordinator.updates) / (performance.now() - startedAt));
      await gather();
      if (done < all && !stop.aborted) await coordinator.run();
      await saved?.save(this.digest, this.gathered, async () => modelOf(config, spec, store));
    }
  }
}

export const nomad: Solver = {
  async fit(job) {
    const finiteFit = new FiniteFit(job);
    await runAsLeader(job, (node) => finiteFit.leadSession(node));
    return finiteFit.fit;
  },
};
