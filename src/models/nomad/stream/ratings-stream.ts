import { messageOf, quote, usageError } from '../../../base/errors.js';
import { linkedAbort, sleep } from '../../../base/waiting.js';
import type { ModelSpec } from '../../../records/spec.js';
import { Coverage } from '../../../records/stream/ranges.js';
import { digestOf } from '../../../training/solvers/saved-progress.js';
import type { Fit, StreamJob } from '../../../training/solvers/solver.js';
import { type RatingsConfig, ratingsOf } from '../settings.js';
import type { RunEnding } from '../solver/messages.js';
import type { PeerNode } from '../solver/peer-node.js';
import type { RatingStore } from '../solver/rating-store.js';
import { runAsLeader } from '../solver/sessions.js';
import { createRatingStore, factorsToStartFrom, modelOf, sizeOf } from '../solver/settings.js';
import { type RatingsCheckpoint, readRatings, writeRatings } from './checkpoint.js';
import { RatingsInput } from './ratings-input.js';
import { StreamLearner } from './stream-learner.js';

const POLL_MS = 50;
const HEARTBEAT_MS = 1000;
/** Refreshing the served model takes at most about this fraction of the time. */
const REFRESH_FRACTION = 0.1;

/** NOMAD's leader on a stream: reads ratings, sends them to their owners, and saves and serves the model. */
class RatingsStream {
  private readonly settings: RatingsConfig;
  private readonly digest: string;
  private readonly store: RatingStore;
  private readonly input: RatingsInput;
  private readonly shutdown: AbortController;
  private readonly unlink: () => void;
  private spec: ModelSpec | undefined;
  private reading: Promise<void> | undefined;
  private fit: Fit | undefined;
  /** The reasons, if any, for which reading and the peers are interrupted. */
  private readonly interruptions: { source?: string; peers?: string } = {};
  /** The pass count of the served model and of the last checkpoint, and when the next of each is due. */
  private readonly served = { passes: -1, dueAt: 0 };
  private readonly saved = { passes: -1, dueAt: 0 };

  constructor(
    private readonly job: StreamJob,
    stored: RatingsCheckpoint | undefined,
  ) {
    const { config, seed, memoryLimit, stop } = job;
    this.settings = ratingsOf(config);
    this.digest = digestOf(config.input, this.settings.user, this.settings.item);
    const origin = stored ?? seed;
    const start = origin && factorsToStartFrom(config, origin, stored ? 'the state' : 'model.from');
    this.store = createRatingStore(config, this.settings.window, memoryLimit, start);
    if (stored) this.store.restore(stored);
    else if (start) this.store.adopt(start);
    // If the input settings have changed, the window is kept, but the spec is inferred again for new records.
    if (stored?.settings === this.digest) this.spec = stored.spec;
    const onInterruption = (reason: string | undefined): void => this.setInterruption('source', reason);
    this.input = new RatingsInput({ ...job, onInterruption }, this.store, stored ?? { partitions: [], read: [] });
    [this.shutdown, this.unlink] = linkedAbort(stop);
    this.saved.dueAt = performance.now() + config.state.every;
  }

  async run(): Promise<Fit | undefined> {
    const { job, input, shutdown } = this;
    const onLoss = (): void => {
      job.input.context.totals.interruptions++;
      this.setInterruption('peers', 'a peer is lost');
    };
    const heartbeat = (async () => {
      while (!shutdown.signal.aborted) {
        await input.positions.acknowledge(false);
        await sleep(HEARTBEAT_MS, shutdown.signal);
      }
    })();
    heartbeat.catch(() => shutdown.abort());
    try {
      if (this.spec) await this.refresh();
      await runAsLeader({ ...job, stop: shutdown.signal }, (node) => this.leadSession(node), onLoss);
    } finally {
      shutdown.abort();
      this.unlink();
      await Promise.allSettled([heartbeat, this.reading]);
    }
    await Promise.all([heartbeat, this.reading]);
    // The source has ended, so there is nothing left to catch up with.
    if (!job.stop.aborted) job.catchUp.end();
    await this.refresh();
    await this.save();
    await input.positions.acknowledge(true);
    return this.fit;
  }

  private setInterruption(part: 'source' | 'peers', reason: string | undefined): void {
    const { interruptions } = this;
    interruptions[part] = reason;
    this.job.onInterruption(interruptions.source ?? interruptions.peers);
  }

  /**
   * Learns for one session with the peers. After a peer is lost, it is called again and restarts the workers from the
   * store, which has every rating and the rows of the last gather.
   */
  private async leadSession(node: PeerNode): Promise<RunEnding | undefined> {
    const { job, store, input, settings } = this;
    const { signal } = this.shutdown;
    const { totals } = job.input.context;
    this.spec ??= await job.infer();
    if (!this.spec) return undefined;
    const start = async (): Promise<StreamLearner> => {
      const started = new StreamLearner(node, store, job.config);
      await started.coordinator.start();
      return started;
    };
    let learner = await start();
    this.setInterruption('peers', undefined);
    this.reading ??= input.follow(this.spec, signal);
    this.reading.catch(() => this.shutdown.abort());
    // Ratings that have been read are learned even during a stop, since without state they may never be read again.
    while (store.log.waiting > 0 || !input.hasEnded || !(signal.aborted || learner.isSettled)) {
      if (store.log.waiting > 0) {
        for (const scores of await learner.learnSlice()) totals.score(scores);
        input.change.notify();
        job.onLearned();
      } else {
        await learner.runOrPause();
        if (store.log.waiting === 0) await input.waitForRatings(POLL_MS);
      }
      if (store.hasIdle(settings.idleIds)) {
        await learner.coordinator.gather();
        store.forgetIdle(settings.idleIds >> 1);
        learner = await start();
      }
      await this.refreshAndSaveIfDue(learner);
    }
    await learner.coordinator.gather();
    // After a stop, the other peers wait for the leader to return, as they do after a crash.
    return signal.aborted ? undefined : {};
  }

  /** Refreshes the served model and the checkpoint when they are due. Workers pause only while their rows are copied. */
  private async refreshAndSaveIfDue(learner: StreamLearner): Promise<void> {
    const { config, log, catchUp, onSaved } = this.job;
    const { served, saved } = this;
    const began = performance.now();
    const { passes } = learner.coordinator;
    // The reader's position stands in for the model's, since reading is at most two slices ahead.
    const mayAdopt = catchUp.allows(this.input.positions.read, this.store.examples);
    const isRefreshDue = mayAdopt && began >= served.dueAt && passes !== served.passes && this.store.examples > 0;
    const isSaveDue =
      config.state.dir && began >= saved.dueAt && (passes !== saved.passes || this.input.positions.isDirty);
    if (!isRefreshDue && !isSaveDue) return;
    await learner.coordinator.gather();
    await learner.runOrPause();
    await this.refresh().catch((error) => log.warn(`Could not refresh the served model: ${messageOf(error)}`));
    served.dueAt = began + Math.max(this.settings.refreshEvery, (performance.now() - began) / REFRESH_FRACTION);
    if (!isSaveDue) return;
    await this.save().then(
      () => onSaved(undefined),
      (error: unknown) => onSaved(messageOf(error)),
    );
  }

  private async refresh(): Promise<void> {
    const { store, spec, job } = this;
    if (job.catchUp.isPending) return;
    this.served.passes = store.passes;
    if (!spec || store.examples === 0) return;
    const model = modelOf(job.config, spec, store);
    this.fit = { model, figures: sizeOf(model.factors) };
    job.report(this.fit.figures);
    await job.adopt(model);
  }

  private async save(): Promise<void> {
    const { store, spec, input } = this;
    const { config } = this.job;
    const { dir, every, keep } = config.state;
    this.saved.dueAt = performance.now() + every;
    if (!dir || !spec) return;
    const { blocks: _, ...model } = modelOf(config, spec, store);
    const checkpoint = { ...model, ...input.positions.toStored(), kept: store.keptRatings(), settings: this.digest };
    this.saved.passes = -1;
    input.positions.isDirty = false;
    await input.settling;
    await writeRatings(dir, checkpoint, keep);
    this.saved.passes = checkpoint.kept.passes;
    input.positions.saved = new Coverage(checkpoint.read);
  }
}

export async function followRatings(job: StreamJob): Promise<Fit | undefined> {
  const { config, log, input } = job;
  const stored = config.state.dir ? await readRatings(config.state.dir, log) : undefined;
  if (stored && stored.name !== config.name)
    throw usageError(
      `The state belongs to the pipeline ${quote(stored.name)}, but this pipeline is ${quote(config.name)}. Set name to the former, or use another state folder.`,
    );
  if (stored)
    log.info('Restored ratings from a checkpoint', { ratings: stored.kept.values.length, dir: config.state.dir });
  input.context.totals.startWindow('squared', config.evaluation);
  return new RatingsStream(job, stored).run();
}
