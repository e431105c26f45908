import type { Log } from '../base/log.js';
import type { Cluster } from '../parameter-server/client/cluster.js';
import { progressOf, SHARE_THAT_WILL_DO } from '../parameter-server/shard/rebuild.js';
import type { EarlierProgress, Source } from '../records/stream/source.js';
import { publishedHeaderOf } from './published-model.js';
import type { PipelineConfig } from './settings/pipeline.js';
import type { BatchResult } from './workers/batch-result.js';

/**
 * Notices that the shards hold less than an earlier model of this pipeline did, and marks them as rebuilding. The earlier
 * count of examples survives in three places: this trainer's own memory, the published file, and the consumer group's commits.
 */
export class RebuildWatch {
  /** The most that the shards were last known to have learned. */
  private witnessed = { generation: 0, examples: 0 };
  /** Their count when learning last began, and this trainer's examples since. It is fresher than a heartbeat. */
  private counted = 0;
  /** The shards' boot ids at the last full check. */
  private checkedBoots: string | undefined;
  private announced = 0;

  constructor(
    private readonly config: PipelineConfig,
    private readonly cluster: Cluster,
    private readonly log: Log,
  ) {}

  /** The count to remember for this pipeline. A rebuild must not erase the memory of what it is to reach. */
  get examples(): number {
    return Math.max(this.cluster.progress, this.cluster.rebuildingTo);
  }

  /** Compares restored shards with the published file before anything is served, which cannot wait for a broker. */
  async checkRestored(): Promise<void> {
    const { cluster } = this;
    await cluster.connect(true);
    if (cluster.statuses.some(({ settings }) => !settings) || cluster.rebuildingTo > 0) return;
    const examples = await this.publishedExamples(false);
    if (cluster.progress < SHARE_THAT_WILL_DO * examples)
      await cluster.rebuild({ examples, atLeast: examples, ends: [] });
  }

  /** Call it once the shards have settings, and before they are seeded with `seedExamples` or learn anything. */
  async check(source: Source, seedExamples: number, signal: AbortSignal): Promise<void> {
    const { cluster, witnessed } = this;
    const boots = cluster.statuses.map(({ boot }) => boot).join();
    if (boots === this.checkedBoots) return;
    const counts = cluster.statuses.map((status) => (status.records > 0 ? progressOf(status) : seedExamples));
    const hasEmptyShard = cluster.statuses.some(({ records }) => records === 0);
    const earlier = await source.earlierProgress?.(signal);
    if (signal.aborted) return;
    // Commits do not show a rollback, after which the shards rightly hold less.
    const trustsCommits = hasEmptyShard || (cluster.generation === 0 && !earlier?.isEstimate);
    const examples = Math.max(
      ...counts,
      cluster.rebuildingTo,
      witnessed.generation >= cluster.generation ? Math.max(witnessed.examples, this.counted) : 0,
      await this.publishedExamples(hasEmptyShard),
      trustsCommits ? (earlier?.examples ?? 0) : 0,
    );
    const least = Math.min(...counts);
    if (cluster.rebuildingTo > 0 || least < SHARE_THAT_WILL_DO * examples) {
      const atLeast = Math.min(examples, this.requiredAtEnd(least, source, earlier));
      await cluster.rebuild({ examples, atLeast, ends: earlier?.ends ?? [] });
    }
    this.checkedBoots = boots;
  }

  /** Call it whenever learning begins, or begins again. */
  begin(): void {
    this.counted = this.cluster.progress;
    this.hearShards();
  }

  observe({ status: fate, examples }: BatchResult): void {
    if (fate === 'new') this.counted += examples;
  }

  /** Call it after each heartbeat. Returns whether a rebuild has just ended. */
  hearShards(): boolean {
    const { cluster, log, announced } = this;
    this.witnessed = { generation: cluster.generation, examples: this.examples };
    this.announced = cluster.rebuildingTo;
    if (this.announced > 0 && announced === 0)
      log.warn(
        `The model has ${cluster.progress} examples, and an earlier one had ${this.announced}. ` +
          'It is rebuilding, and is neither served nor published until it has caught up.',
      );
    const hasEnded = this.announced === 0 && announced > 0;
    if (hasEnded)
      log.info(`The rebuild is over, at ${Math.min(...cluster.statuses.map(({ examples }) => examples))} examples`);
    return hasEnded;
  }

  /** Ends a rebuild with the model as it is. Returns whether there was one. */
  async accept(): Promise<boolean> {
    if (this.cluster.rebuildingTo === 0) return false;
    await this.cluster.rebuild({ examples: 0, atLeast: 0, ends: [] });
    return true;
  }

  /** Call it once a finite source has ended. That completes a rebuild, unless it is one that waits for a topic. */
  async reachEnd(): Promise<void> {
    const examples = this.cluster.rebuildingTo;
    if (examples > 0) await this.cluster.rebuild({ examples, atLeast: 0, ends: [] });
  }

  /** The examples that a model which has `current` now must have once it has read all that its source holds. */
  private requiredAtEnd(current: number, source: Source, earlier: EarlierProgress | undefined): number {
    // After a seek, the shards may start later than an empty model would.
    const startsLater = this.cluster.statuses.some(({ partitions }) => partitions.some(({ origin }) => origin > 0));
    if (earlier?.isReplayable && !startsLater) return 0;
    // Files and the simulator give the same rows again. A stream that cannot must give an evaluation window of new ones.
    return source.isLive ? current + this.config.evaluation.windowExamples : Infinity;
  }

  private async publishedExamples(hasEmptyShard: boolean): Promise<number> {
    const header = await publishedHeaderOf(this.config);
    const progress = header?.publication?.progress;
    if (progress) return progress.generation >= this.cluster.generation ? progress.examples : 0;
    // Without the shards' progress, the file cannot show whether a rollback has come since.
    return hasEmptyShard ? (header?.examples ?? 0) : 0;
  }
}
