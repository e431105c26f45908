import { join } from 'node:path';
import { failure, isInterruption, messageOf, usageError } from '../../../base/errors.js';
import { writeLine } from '../../../base/log.js';
import { linkedAbort } from '../../../base/waiting.js';
import type { Model } from '../../../learning/model.js';
import { SchemaLookup } from '../../../records/schemas/lookup.js';
import { WorkerGroup } from '../../../runtime/worker-group.js';
import { digestOf } from '../../../training/solvers/saved-progress.js';
import type { Fit, Solver, SolverJob } from '../../../training/solvers/solver.js';
import type { DarlinParentCalls, DarlinThread } from '../thread.js';
import { CACHE_LAYOUT, cachePath, pruneCache } from './cache.js';
import { RunMembership } from './membership.js';
import { MemoryEstimator } from './memory-estimator.js';
import type { PassReport } from './schedule.js';

/** A worker may wait as long as its slowest peer takes to read. The main thread's heartbeat finds a shard that hangs. */
const NO_TIMEOUT = 2 ** 31 - 1;

/**
 * The main thread's part of one fit. It starts the workers, distributes the records, and reads the model from the
 * shards.
 */
class DarlinFit {
  private readonly group: WorkerGroup<DarlinThread>;
  private readonly schemas: SchemaLookup;
  private membership!: RunMembership;
  private passes = 0;
  private saving: Promise<void> | undefined;

  constructor(private readonly job: SolverJob) {
    this.schemas = new SchemaLookup(job.config.input, job.log);
    const offered: DarlinParentCalls = {
      findSchemas: this.schemas.find,
      log: (line) => writeLine(job.log, line),
      report: (pass) => this.onPass(pass),
    };
    this.group = new WorkerGroup('darlin', job.workers, offered);
  }

  async run(): Promise<Fit | undefined> {
    const { job } = this;
    const [ending, unlink] = linkedAbort(job.stop);
    let membership: RunMembership | undefined;
    try {
      membership = await RunMembership.join(job);
      if (!membership) return undefined;
      this.membership = membership;
      const fit = await Promise.race([this.solve(), membership.watch(ending.signal)]);
      ending.abort();
      await this.saving;
      if (fit) await membership.leave();
      else if (this.passes > 0) await this.save();
      return fit;
    } catch (error) {
      await this.saving;
      if (!isInterruption(error)) throw error;
      const resumes = job.saved ? 'resumes from the last saved pass' : 'starts again; with --state it would resume';
      throw failure(
        `The fit has lost a peer: ${messageOf(error)}. Once all are back, the same command ${resumes}.`,
        error,
      );
    } finally {
      ending.abort();
      unlink();
      this.schemas.cancel();
      membership?.close();
      await this.group.close();
    }
  }

  /** A digest of everything that the optimum depends on. */
  private get problem(): string {
    const { processes } = this.membership;
    const [{ spec, settings }] = processes;
    return digestOf(
      spec,
      processes.map(({ identity }) => identity),
      settings.l1,
      settings.tailThreshold,
    );
  }

  private async solve(): Promise<Fit | undefined> {
    const { job, membership } = this;
    const { workers } = this.group;
    const { log, data } = job;
    const saved = await job.saved?.load(this.problem);
    const start = saved?.model ?? job.previous;
    if (start && start.spec.type !== 'linear')
      throw usageError('model.from: darlin can start only from a linear model.');
    if (saved) log.info('Resuming from a saved fit', { pass: saved.step });
    if (start) await membership.seed(start, saved?.step ?? 0);
    const cache = await this.open();
    const [cachedCounts] = await Promise.all(workers.map((worker) => worker.call('loadCache', undefined)));
    if (cachedCounts) {
      log.info('Using the preprocessed data in the cache', { folder: cache });
      data.recall(cachedCounts);
    } else if (!(await this.read())) return undefined;
    if (cache) await pruneCache(cache);

    const savedPasses = saved?.step ?? 0;
    const [{ isConverged, examples, ...figures }] = await Promise.all(
      workers.map((worker, index) => worker.call('solve', { savedPasses, reports: index === 0 })),
    );
    if (!isConverged)
      log.warn('The optimum was not reached. Raise model.maxPasses or model.l1.', {
        passes: figures.passes,
        violation: figures.violation.toExponential(1),
      });
    const model = await this.model(examples);
    await this.saving;
    await this.save(model);
    return { model, figures };
  }

  /** Sends each worker its endpoints and its task, and returns the cache folder. */
  private async open(): Promise<string | undefined> {
    const { config, connectShards, wantsNames } = this.job;
    const { processes, runs } = this.membership;
    const [{ spec, settings }] = processes;
    const { dir } = config.state;
    const cache = processes.every(({ identity }) => identity)
      ? (config.solver.cache ?? (dir && join(dir, 'cache')))
      : undefined;
    const maxNames = wantsNames || cache ? config.model.names : 0;
    const digest = digestOf(
      [CACHE_LAYOUT, spec, processes.map(({ identity, workers }) => [identity, workers])],
      [settings.tailThreshold, settings.blockRatio, settings.priority, maxNames],
    );
    const firstWorkerIndex = processes
      .slice(0, config.peers?.index ?? 0)
      .reduce((sum, { workers }) => sum + workers, 0);
    await Promise.all(
      this.group.workers.map(async (worker, index) => {
        const workerIndex = firstWorkerIndex + index;
        const connections = await connectShards();
        const shards = connections.map(({ name, endpoint }) => ({
          name,
          endpoint: 'port' in endpoint ? endpoint : { ...endpoint, timeout: NO_TIMEOUT },
        }));
        await worker.call(
          'open',
          {
            shards,
            runs,
            workerIndex,
            spec,
            settings,
            maxNames,
            input: config.input,
            cachePath: cache && cachePath(cache, digest, workerIndex),
          },
          connections.flatMap(({ endpoint }) => ('port' in endpoint ? [endpoint.port] : [])),
        );
      }),
    );
    return cache;
  }

  /** Returns false if the fit was stopped. */
  private async read(): Promise<boolean> {
    const { workers } = this.group;
    const { data, memoryLimit, stop } = this.job;
    const estimator = new MemoryEstimator(memoryLimit, data.progress);
    const counts = await data.feed(this.membership.processes[0].spec, workers.length, async (batch, sequence) => {
      const { layout, bytes, count, starts, ends, labels } = batch;
      const index = sequence % workers.length;
      const records = { layout, bytes, count, starts, ends, labels };
      const { size, ...reading } = await workers[index].call('read', { records, isKept: estimator.fits });
      estimator.record(index, size);
      return reading;
    });
    if (stop.aborted) return false;
    estimator.throwIfTooLarge(true);
    await Promise.all(workers.map((worker) => worker.call('prepare', counts)));
    return true;
  }

  private onPass(pass: PassReport): void {
    this.passes = pass.passes;
    this.job.report(pass);
    if (this.saving || !this.job.saved?.isDue) return;
    this.saving = this.save().finally(() => {
      this.saving = undefined;
    });
  }

  private async model(examples: number): Promise<Model> {
    const { membership, job } = this;
    return {
      name: job.config.name,
      examples,
      spec: membership.processes[0].spec,
      ...(await membership.read(job.config.model.names)),
    };
  }

  /**
   * The workers continue meanwhile. Any weights are a valid starting point, so they need not be a consistent snapshot.
   */
  private async save(model?: Model): Promise<void> {
    try {
      await this.job.saved?.save(this.problem, this.passes, async () => model ?? this.model(0));
    } catch (error) {
      if (!isInterruption(error)) this.job.log.warn(`The pass was not saved: ${messageOf(error)}`);
    }
  }
}

export const darlin: Solver = {
  // The result is an ordinary linear model, of values as they are.
  inferenceConfig: (config) => ({
    ...config,
    model: { ...config.model, type: 'linear', loss: 'logistic', normalize: false },
  }),
  fit: (job) => new DarlinFit(job).run(),
};
