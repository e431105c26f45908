import type { Log } from '../../base/log.js';
import { within } from '../../base/waiting.js';
import { SCORE_WIDTH } from '../../learning/key-layout.js';
import { type Cluster, specOf } from '../../parameter-server/client/cluster.js';
import { decisionsIn, revisedSpec, revisionsIn } from '../../parameter-server/column-revisions.js';
import { modelEntriesOf } from '../../parameter-server/model-set.js';
import type { ColumnRevision, Settings } from '../../parameter-server/rpc/generated/shard.js';
import type { Decoders } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Source } from '../../records/stream/source.js';
import type { BatchResult } from '../workers/batch-result.js';
import type { DispatchedBatch } from '../workers/dispatched-batch.js';
import { reviewsColumns } from './first-records.js';
import { ReadAhead } from './read-ahead.js';
import { DecisionLog, type WithheldColumns, withheldIn } from './report.js';
import { Review } from './review.js';
import type { ColumnQuestion } from './revision-reader.js';
import { RevisionStore } from './revision-store.js';

/** Reading ahead ends at any of these limits, counted from the batch that has a column's first value. */
const MAX_AHEAD = { batches: 2000, records: 100_000, bytes: 32 << 20 };
/** A live source is read ahead until that batch is this old. */
const LIVE_WAIT_MS = 1000;

/** A batch that has been read from the source, and that no worker has finished. */
interface OpenBatch {
  batch: DispatchedBatch;
  stream: ReadAhead<DispatchedBatch>;
  readAt: number;
  /** The columns under review that it has values in, once it has been observed. */
  found?: Set<string>;
}

interface CoordinatorContext {
  cluster: Cluster;
  source: Pick<Source, 'isLive'>;
  decoders: Decoders;
  log: Log;
}

/**
 * Decides on an online model's late columns. A worker that meets a value under review asks here before it learns its
 * batch. For a new column, the coordinator first reads ahead, so that the decision usually precedes the first value.
 */
export class ColumnCoordinator {
  private readonly store: RevisionStore;
  private readonly decisionLog: DecisionLog;
  private specs: ModelSpec[] = [];
  /** Created at the first question, since most data raises none. */
  private review: Review | undefined;
  /** By serial number, in the order of reading. */
  private readonly open = new Map<number, OpenBatch>();
  private serials = 0;
  private readAheadFor = new Set<string>();
  private readingEnded: AbortSignal | undefined;
  private lastAnswer: Promise<unknown> = Promise.resolve();

  constructor(private readonly context: CoordinatorContext) {
    this.store = new RevisionStore(context.cluster);
    this.decisionLog = new DecisionLog(context.log);
  }

  /** Undefined if the model's columns are not reviewed. */
  get revisions(): ColumnRevision[] | undefined {
    return this.specs.length > 0 ? this.store.revisions : undefined;
  }

  /** Includes what other trainers have decided, as of the last heartbeat. */
  get newestRevisions(): ColumnRevision[] {
    const polled = revisionsIn(this.context.cluster.statuses);
    return polled.length > this.store.revisions.length ? polled : this.store.revisions;
  }

  /** Call this when an attempt has agreed on its models. Evidence starts afresh, because records will be read again. */
  async begin(readingEnded: AbortSignal): Promise<void> {
    const specs = modelEntriesOf(this.context.cluster.settings as Settings).map(specOf);
    if (!reviewsColumns(specs[0])) return;
    this.specs = specs;
    this.readingEnded = readingEnded;
    this.review = undefined;
    this.readAheadFor = new Set();
    this.open.clear();
    await this.store.load();
    this.decisionLog.begin(this.revisedSpecs(this.store.revisions));
  }

  /** Passes batches through, and numbers them. */
  track(batches: AsyncIterable<DispatchedBatch>): AsyncIterable<DispatchedBatch> {
    if (!this.revisions) return batches;
    const stream: ReadAhead<DispatchedBatch> = new ReadAhead(batches, (batch) => {
      batch.serial = this.serials++;
      this.open.set(batch.serial, { batch, stream, readAt: performance.now() });
    });
    return stream;
  }

  /** Call this when a worker has finished a batch, whose memory is then reused. */
  finish({ serial = -1, epoch }: DispatchedBatch, results: BatchResult[]): void {
    const isUncounted = this.open.get(serial)?.found === undefined && epoch === 0;
    this.open.delete(serial);
    const { review } = this;
    if (!review?.hasEvidence || !isUncounted) return;
    for (const { scores, classes } of results) {
      const labels = classes ?? scores.filter((_, at) => at % SCORE_WIDTH === 1);
      for (const label of labels) review.count(label);
    }
  }

  /** Returns the revisions if the worker's are out of date. Otherwise the worker may learn its rows as it has read them. */
  answer(question: ColumnQuestion): Promise<ColumnRevision[] | undefined> {
    const answer = this.lastAnswer.then(() => this.answerInTurn(question));
    this.lastAnswer = answer.catch(() => {});
    return answer;
  }

  withheld(): WithheldColumns {
    return withheldIn(this.revisedSpecs(this.newestRevisions), this.review?.waiting() ?? []);
  }

  private async answerInTurn({ serial, revision, ranges }: ColumnQuestion): Promise<ColumnRevision[] | undefined> {
    const { store } = this;
    if (!this.review) {
      this.review = new Review(this.specs, this.context.decoders);
      this.review.use(decisionsIn(store.revisions));
    }
    const { review } = this;
    const before = store.latest;
    const decisions = review.decide(await this.gatherEvidence(review, serial));
    if (decisions.length > 0) await store.propose(decisions);
    if (revision === store.latest) await store.markRead(ranges);
    if (store.latest > before) {
      review.use(decisionsIn(store.revisions));
      this.decisionLog.update(this.revisedSpecs(store.revisions));
    }
    return revision === store.latest ? undefined : store.revisions;
  }

  /** Observes a batch, and those after it if it has a column's first value. Returns whether the data ends with them. */
  private async gatherEvidence(review: Review, serial: number): Promise<boolean> {
    const asked = this.open.get(serial) as OpenBatch;
    // Later epochs repeat the same examples, which are no further evidence.
    if (asked.batch.epoch > 0) return true;
    for (const [earlier, open] of this.open) if (earlier <= serial) await this.observe(review, open);
    const names = [...(asked.found ?? [])].filter((name) => !this.readAheadFor.has(name) && review.isWaiting(name));
    for (const name of names) this.readAheadFor.add(name);
    const ahead = { records: 0, bytes: 0 };
    for (let next = serial + 1; !names.every((name) => review.isRipe(name)); next++) {
      const isFull = ahead.records >= MAX_AHEAD.records || ahead.bytes >= MAX_AHEAD.bytes;
      if (isFull || next - serial > MAX_AHEAD.batches) return false;
      const outcome = next < this.serials ? 'item' : await this.readAhead(asked);
      if (outcome !== 'item') return outcome === 'end' && !this.readingEnded?.aborted;
      const open = this.open.get(next);
      if (!open) continue;
      if (open.batch.epoch > 0) return true;
      await this.observe(review, open);
      ahead.records += open.batch.count;
      ahead.bytes += open.batch.bytes.length;
    }
    return false;
  }

  private readAhead({ stream, readAt }: OpenBatch): Promise<'item' | 'end' | 'failed' | undefined> {
    if (!this.context.source.isLive) return stream.extend();
    return within(Math.max(0, readAt + LIVE_WAIT_MS - performance.now()), stream.extend());
  }

  private async observe(review: Review, open: OpenBatch): Promise<void> {
    if (open.found) return;
    await this.context.decoders.prepare?.(open.batch);
    if (this.open.has(open.batch.serial as number)) open.found = review.observe(open.batch);
  }

  private revisedSpecs(revisions: ColumnRevision[]): ModelSpec[] {
    return this.specs.map((spec) => revisedSpec(spec, revisions));
  }
}
