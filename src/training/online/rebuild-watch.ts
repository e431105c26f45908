import { interruption, messageOf } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { isOutOfReach } from '../../base/storage/storage.js';
import type { Cluster } from '../../parameter-server/client/cluster.js';
import { MIN_INTACT_FRACTION, progressOf } from '../../parameter-server/shard/rebuild.js';
import type { EarlierProgress, Source } from '../../records/stream/source.js';
import { publishedHeaderOf } from '../serving/published-model.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { BatchResult } from '../workers/batch-result.js';

/**
 * Detects that the shards hold fewer examples than an earlier model of this pipeline did, and marks them as rebuilding.
 * The earlier count survives in three places: this trainer's memory, the published file, and the consumer group's
 * commits.
 */
export class RebuildWatch {
  /** The shards' generation and count of examples at the last heartbeat. */
  private lastSeen = { generation: 0, examples: 0 };
  /**
   * The shards' count when learning last began, plus this trainer's examples since. This is fresher than a heartbeat.
   */
  private counted = 0;
  /** The shards' boot ids at the last full check. */
  private checkedBoots: string | undefined;
  private announcedTarget = 0;

  constructor(
    private readonly config: PipelineConfig,
    private readonly cluster: Cluster,
    private readonly log: Log,
  ) {}

  /** The count of examples to commit. During a rebuild this is the rebuild's target, which must not be forgotten. */
  get examples(): number {
    return Math.max(this.cluster.progress, this.cluster.rebuildingTo);
  }

  /** Compares restored shards with the published file. This precedes serving, so it must not wait for a broker. */
  async checkRestored(): Promise<void> {
    const { cluster } = this;
    await cluster.connect(true);
    if (cluster.statuses.some(({ settings }) => !settings) || cluster.rebuildingTo > 0) return;
    const examples = await this.publishedExamples(false);
    if (cluster.progress < MIN_INTACT_FRACTION * examples)
      await cluster.rebuild({ examples, atLeast: examples, ends: [] });
  }

  /** Call this once the shards have settings, and before they learn or are seeded with a model of `seedExamples`. */
  async check(source: Source, seedExamples: number, signal: AbortSignal): Promise<void> {
    const { cluster, lastSeen } = this;
    const boots = cluster.statuses.map(({ boot }) => boot).join();
    if (boots === this.checkedBoots) return;
    const counts = cluster.statuses.map((status) => (status.records > 0 ? progressOf(status) : seedExamples));
    const hasEmptyShard = cluster.statuses.some(({ records }) => records === 0);
    const earlier = await source.earlierProgress?.(signal);
    if (signal.aborted) return;
    // Commits do not record a rollback, after which the shards are meant to hold fewer examples.
    const trustsCommits = hasEmptyShard || (cluster.generation === 0 && !earlier?.isEstimate);
    const examples = Math.max(
      ...counts,
      cluster.rebuildingTo,
      lastSeen.generation >= cluster.generation ? Math.max(lastSeen.examples, this.counted) : 0,
      await this.publishedExamples(hasEmptyShard),
      trustsCommits ? (earlier?.examples ?? 0) : 0,
    );
    const least = Math.min(...counts);
    if (cluster.rebuildingTo > 0 || least < MIN_INTACT_FRACTION * examples) {
      const atLeast = Math.min(examples, this.requiredAtEnd(least, source, earlier));
      await cluster.rebuild({ examples, atLeast, ends: earlier?.ends ?? [] });
    }
    this.checkedBoots = boots;
  }

  /** Call this whenever learning begins or resumes. */
  begin(): void {
    this.counted = this.cluster.progress;
    this.onPolled();
  }

  observe({ status, examples }: BatchResult): void {
    if (status === 'new') this.counted += examples;
  }

  /** Call this after each heartbeat. Returns whether a rebuild has just ended. */
  onPolled(): boolean {
    const { cluster, log, announcedTarget } = this;
    this.lastSeen = { generation: cluster.generation, examples: this.examples };
    this.announcedTarget = cluster.rebuildingTo;
    if (this.announcedTarget > 0 && announcedTarget === 0)
      log.warn(
        'The model is rebuilding, and is neither served nor published until it has caught up with an earlier one',
        { examples: cluster.progress, earlierExamples: this.announcedTarget },
      );
    const hasEnded = this.announcedTarget === 0 && announcedTarget > 0;
    if (hasEnded) {
      const examples = Math.min(...cluster.statuses.map((status) => status.examples));
      log.info('The rebuild is over', { examples });
    }
    return hasEnded;
  }

  /** Ends a rebuild with the model as it is. Returns whether there was one. */
  async accept(): Promise<boolean> {
    if (this.cluster.rebuildingTo === 0) return false;
    await this.cluster.rebuild({ examples: 0, atLeast: 0, ends: [] });
    return true;
  }

  /**
   * Call this once a finite source has ended. That completes a rebuild, unless the rebuild waits for offsets of a
   * topic.
   */
  async reachEnd(): Promise<void> {
    const examples = this.cluster.rebuildingTo;
    if (examples > 0) await this.cluster.rebuild({ examples, atLeast: 0, ends: [] });
  }

  /**
   * Returns the examples that a model, which has `current` so far, must have by the time it has read its whole source.
   */
  private requiredAtEnd(current: number, source: Source, earlier: EarlierProgress | undefined): number {
    // After a seek, the shards may start later than an empty model would.
    const startsLater = this.cluster.statuses.some(({ partitions }) => partitions.some(({ origin }) => origin > 0));
    if (earlier?.isReplayable && !startsLater) return 0;
    // A source that is not live repeats the same rows. A live one that cannot must supply an evaluation window of new
    // rows.
    return source.isLive ? current + this.config.evaluation.windowExamples : Infinity;
  }

  private async publishedExamples(hasEmptyShard: boolean): Promise<number> {
    // Learning waits for S3, because without the file's count a lost model could be served and published as whole.
    const header = await publishedHeaderOf(this.config).catch((error: unknown) => {
      throw isOutOfReach(error) ? interruption(messageOf(error).replace(/\.$/, ''), error) : error;
    });
    const progress = header?.publication?.progress;
    if (progress) return progress.generation >= this.cluster.generation ? progress.examples : 0;
    // Without the shards' progress, the file cannot show whether a rollback has come since.
    return hasEmptyShard ? (header?.examples ?? 0) : 0;
  }
}
