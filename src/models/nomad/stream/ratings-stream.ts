import { messageOf, quote, usageError } from '../../../base/errors.js';
import { linkedAbort, sleep } from '../../../base/waiting.js';
import type { ModelSpec } from '../../../records/spec.js';
import { Coverage } from '../../../records/stream/ranges.js';
import { formatCount } from '../../../training/monitoring/progress.js';
import { digestOf } from '../../../training/solvers/saved-progress.js';
import type { Fit, StreamJob } from '../../../training/solvers/solver.js';
import { type RatingsConfig, ratingsOf } from '../settings.js';
import { Follower } from '../solver/follower.js';
import type { RatingStore } from '../solver/ledger.js';
import type { Ending } from '../solver/messages.js';
import { lead } from '../solver/sessions.js';
import { createLedger, factorsToStartFrom, modelOf, sizeOf } from '../solver/settings.js';
import type { Site } from '../solver/site.js';
import { type RatingsCheckpoint, readRatings, writeRatings } from './checkpoint.js';
import { RatingsIntake } from './ratings-intake.js';

const LOOK_EVERY_MS = 50;
const HEARTBEAT_MS = 1000;
/** Renewing the served model takes at most about this share of the time. */
const REFRESH_SHARE = 0.1;

/** Peer 0 of NOMAD on an endless source: it reads, hands ratings to their owners, and saves and serves what they learn. */
class RatingsStream {
  private readonly settings: RatingsConfig;
  private readonly digest: string;
  private readonly ledger: RatingStore;
  private readonly reader: RatingsIntake;
  private readonly halt: AbortController;
  private readonly unlink: () => void;
  private spec: ModelSpec | undefined;
  private reading: Promise<void> | undefined;
  private fit: Fit | undefined;
  /** Why reading waits, and why the peers do. */
  private readonly interruptions: { source?: string; peers?: string } = {};
  /** The passes behind the served model and the last checkpoint, and when the next of each is due. */
  private readonly served = { passes: -1, dueAt: 0 };
  private readonly saved = { passes: -1, dueAt: 0 };

  constructor(
    private readonly parts: StreamJob,
    stored: RatingsCheckpoint | undefined,
  ) {
    const { config, seed, memoryLimit, stop } = parts;
    this.settings = ratingsOf(config);
    this.digest = digestOf(config.input, this.settings.user, this.settings.item);
    const origin = stored ?? seed;
    const start = origin && factorsToStartFrom(config, origin, stored ? 'the state' : 'model.from');
    this.ledger = createLedger(config, this.settings.window, memoryLimit, start);
    if (stored) this.ledger.restore(stored);
    else if (start) this.ledger.adopt(start);
    // With other settings the kept ratings stay, and new records are read in the new way.
    if (stored?.settings === this.digest) this.spec = stored.spec;
    const onInterruption = (reason: string | undefined): void => this.setInterruption('source', reason);
    this.reader = new RatingsIntake({ ...parts, onInterruption }, this.ledger, stored ?? { partitions: [], read: [] });
    [this.halt, this.unlink] = linkedAbort(stop);
    this.saved.dueAt = performance.now() + config.state.every;
  }

  async run(): Promise<Fit | undefined> {
    const { parts, reader, halt } = this;
    const onLoss = (): void => {
      parts.intake.parts.totals.interruptions++;
      this.setInterruption('peers', 'a peer is lost');
    };
    const beating = (async () => {
      for (; !halt.signal.aborted; await sleep(HEARTBEAT_MS, halt.signal)) await reader.bookmark.acknowledge(false);
    })();
    beating.catch(() => halt.abort());
    try {
      if (this.spec) await this.refresh();
      await lead({ ...parts, stop: halt.signal }, (site) => this.conduct(site), onLoss);
    } finally {
      halt.abort();
      this.unlink();
      await Promise.allSettled([beating, this.reading]);
    }
    await Promise.all([beating, this.reading]);
    // A model of all that the source held is as good as it can get.
    if (!parts.stop.aborted) parts.catchUp.end();
    await this.refresh();
    await this.save();
    await reader.bookmark.acknowledge(true);
    return this.fit;
  }

  private setInterruption(part: 'source' | 'peers', reason: string | undefined): void {
    const { interruptions } = this;
    interruptions[part] = reason;
    this.parts.onInterruption(interruptions.source ?? interruptions.peers);
  }

  /** After the loss of a peer it is called again: the ledger has every rating, and the rows of the last gathering. */
  private async conduct(site: Site): Promise<Ending | undefined> {
    const { parts, ledger, reader, settings } = this;
    const { signal } = this.halt;
    const { totals } = parts.intake.parts;
    this.spec ??= await parts.infer();
    if (!this.spec) return undefined;
    const start = async (): Promise<Follower> => {
      const started = new Follower(site, ledger, parts.config);
      await started.crew.start();
      return started;
    };
    let follower = await start();
    this.setInterruption('peers', undefined);
    this.reading ??= reader.follow(this.spec, signal);
    this.reading.catch(() => this.halt.abort());
    // What has been read is learned before a stop too, since without state it may never come again.
    while (ledger.log.waiting > 0 || !reader.hasEnded || !(signal.aborted || follower.isSettled)) {
      if (ledger.log.waiting > 0) {
        for (const scores of await follower.learnSlice()) totals.score(scores);
        reader.change.notify();
        parts.onLearned();
      } else {
        await follower.runOrRest();
        if (ledger.log.waiting === 0) await reader.news(LOOK_EVERY_MS);
      }
      if (ledger.hasIdle(settings.idleIds)) {
        await follower.crew.gather();
        ledger.forgetIdle(settings.idleIds >> 1);
        follower = await start();
      }
      await this.keepUp(follower);
    }
    await follower.crew.gather();
    // The others outlast a stop of this one, as they do its loss.
    return signal.aborted ? undefined : {};
  }

  /** Renews the served model and the checkpoint when they are due. The workers wait only while their rows are copied. */
  private async keepUp(follower: Follower): Promise<void> {
    const { config, log, catchUp, onSaved } = this.parts;
    const { served, saved } = this;
    const began = performance.now();
    const { passes } = follower.crew;
    // Reading runs at most two slices ahead of the model.
    const mayAdopt = catchUp.allows(this.reader.bookmark.read, this.ledger.examples);
    const isRefreshDue = mayAdopt && began >= served.dueAt && passes !== served.passes && this.ledger.examples > 0;
    const isSaveDue =
      config.state.dir && began >= saved.dueAt && (passes !== saved.passes || this.reader.bookmark.isDirty);
    if (!isRefreshDue && !isSaveDue) return;
    await follower.crew.gather();
    await follower.runOrRest();
    await this.refresh().catch((error) => log.warn(`The served model was not renewed: ${messageOf(error)}`));
    served.dueAt = began + Math.max(this.settings.refreshEvery, (performance.now() - began) / REFRESH_SHARE);
    if (!isSaveDue) return;
    await this.save().then(
      () => onSaved(undefined),
      (error: unknown) => onSaved(messageOf(error)),
    );
  }

  private async refresh(): Promise<void> {
    const { ledger, spec, parts } = this;
    if (parts.catchUp.isPending) return;
    this.served.passes = ledger.passes;
    if (!spec || ledger.examples === 0) return;
    const model = modelOf(parts.config, spec, ledger);
    this.fit = { model, figures: sizeOf(model.factors) };
    parts.report(this.fit.figures);
    await parts.adopt(model);
  }

  private async save(): Promise<void> {
    const { ledger, spec, reader } = this;
    const { config } = this.parts;
    const { dir, every, keep } = config.state;
    this.saved.dueAt = performance.now() + every;
    if (!dir || !spec) return;
    const { blocks: _, ...model } = modelOf(config, spec, ledger);
    const checkpoint = { ...model, ...reader.bookmark.places(), kept: ledger.keptRatings(), settings: this.digest };
    this.saved.passes = -1;
    reader.bookmark.isDirty = false;
    await reader.settling;
    await writeRatings(dir, checkpoint, keep);
    this.saved.passes = checkpoint.kept.passes;
    reader.bookmark.settled = new Coverage(checkpoint.read);
  }
}

export async function followRatings(parts: StreamJob): Promise<Fit | undefined> {
  const { config, log, intake } = parts;
  const stored = config.state.dir ? await readRatings(config.state.dir, log) : undefined;
  if (stored && stored.name !== config.name)
    throw usageError(
      `The state is of the pipeline ${quote(stored.name)}, and this one is ${quote(config.name)}. Set name to the former, or use other state.`,
    );
  if (stored) log.info(`Restored ${formatCount(stored.kept.values.length)} ratings from ${config.state.dir}`);
  intake.parts.totals.startWindow('squared', config.evaluation.windowExamples);
  return new RatingsStream(parts, stored).run();
}
