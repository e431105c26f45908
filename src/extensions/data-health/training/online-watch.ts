import { FreshetError, messageOf } from '../../../base/errors.js';
import { rateLimited } from '../../../base/rate-limited.js';
import { sleep, within } from '../../../base/waiting.js';
import type { Model } from '../../../learning/model.js';
import type { Cluster } from '../../../parameter-server/client/cluster.js';
import { modelOnShards } from '../../../parameter-server/client/model-transfer.js';
import type { Decoders } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { Batch } from '../../../records/stream/batch.js';
import type { RunContext, RunEnd, RunningExtension } from '../../../training/interfaces/run-context.js';
import type { BatchResult } from '../../../training/workers/batch-result.js';
import type { Profile } from '../profile/profile.js';
import { encodeMessage, type TrainingState } from '../profile/training-profile.js';
import { hasBacklog } from './backlog.js';
import { Sampler } from './sampler.js';

const SEND_EVERY_MS = 250;
/** A backlog counts once it has lasted this long, so that a burst of records does not interrupt an alert. */
const BEHIND_AFTER_MS = 10_000;
/** While shard 0 cannot be reached, only the newest parts are kept. */
const MAX_UNSENT_PARTS = 200;
/** The end of a run waits this long for the last part. */
const LAST_SEND_MS = 10_000;

/** Samples the batches of an online model, and sends their profiles to shard 0, which adds up those of all trainers. */
export class OnlineWatch implements RunningExtension {
  private sampler: Sampler | undefined;
  private decoders: Decoders = {};
  /** The spec that the sampler reads with, as JSON. */
  private specJson = '';
  private unsent: Profile[] = [];
  private hasSampled = false;
  private caughtUpAt = -Infinity;
  private hasReadAll = false;
  private wasBehind = false;
  private readonly closing = new AbortController();
  private readonly sending: Promise<void>;

  constructor(
    private readonly run: RunContext,
    private readonly cluster: Cluster,
  ) {
    this.sending = this.keepSending();
    run.onClose(() => this.closing.abort());
  }

  learnedModel(): Model | undefined {
    return this.cluster.settings && modelOnShards(this.cluster, undefined, true);
  }

  async beforeLearning(_: ModelSpec, decoders: Decoders): Promise<void> {
    const { view, log } = this.run;
    this.decoders = decoders;
    this.sampler ??= new Sampler({
      expectedRecords: view.source?.expectedRecords,
      isStream: this.isStream,
      log,
      onPart: (part) => this.keep([...this.unsent, part]),
    });
    this.followSpec();
  }

  watchBatch(batch: Batch): ((results: BatchResult[]) => Promise<void>) | undefined {
    const sample = batch.epoch === 0 && !batch.isReplay ? this.sampler?.draw(batch) : undefined;
    if (!sample) return undefined;
    return async (results) => {
      // A batch that was lost is read again, and one that a shard already had was sampled before.
      if (results.length === 0 || results.some(({ status }) => status === 'lost' || status === 'replayed')) return;
      this.hasSampled = true;
      this.sampler?.add(sample);
    };
  }

  async conclude({ hasSourceEnded, wasStopped }: RunEnd): Promise<object> {
    this.hasReadAll = hasSourceEnded && !wasStopped;
    this.closing.abort();
    await within(
      LAST_SEND_MS,
      this.sending.then(() => this.sendLast()),
    );
    return {};
  }

  private get isStream(): boolean {
    const { source } = this.run.view;
    return source !== undefined && (source.isLive || !source.isFinite);
  }

  private keep(parts: Profile[]): void {
    this.unsent = parts.slice(-MAX_UNSENT_PARTS);
  }

  /** The spec changes when a late column is decided, and when another model becomes the champion. */
  private followSpec(): void {
    const spec = this.learnedModel()?.spec;
    const specJson = JSON.stringify({ ...spec, laterColumns: undefined });
    if (!spec || specJson === this.specJson) return;
    this.specJson = specJson;
    this.sampler?.use(spec, this.decoders);
  }

  private state(): TrainingState {
    if (!this.isStream) return { isBehind: !this.hasReadAll };
    const { view, config } = this.run;
    if (!hasBacklog(view)) this.caughtUpAt = performance.now();
    return {
      isBehind: performance.now() - this.caughtUpAt > BEHIND_AFTER_MS,
      stream: { time: Date.now(), windowExamples: config.evaluation.windowExamples },
    };
  }

  private async keepSending(): Promise<void> {
    const { signal } = this.closing;
    const warn = rateLimited((line) => this.run.log.warn(line));
    for (;;) {
      await sleep(SEND_EVERY_MS, signal);
      if (signal.aborted) return;
      await this.send().catch((error: unknown) => warn(`Data health could not report a sample: ${messageOf(error)}`));
    }
  }

  private async send(): Promise<void> {
    if (!this.hasSampled) return;
    await this.sampler?.flush();
    const state = this.state();
    const parts = this.unsent;
    if (parts.length === 0 && state.isBehind === this.wasBehind) return;
    this.unsent = [];
    const body = encodeMessage({ state, parts });
    const plugin = { component: 'data-health', body, keys: new Uint8Array(0), vectors: [] };
    // The trainer reports a shard's faults itself, and the parts are sent again.
    await this.cluster.shards[0].call({ plugin }).then(
      () => {
        this.wasBehind = state.isBehind;
        this.followSpec();
      },
      () => this.keep([...parts, ...this.unsent]),
    );
  }

  /** A model has only the sections that the shards' statuses list, and those may date from before the first part. */
  private async sendLast(): Promise<void> {
    await this.send();
    await this.cluster.poll([]).catch((error: unknown) => {
      if (!(error instanceof FreshetError)) throw error;
    });
  }
}
