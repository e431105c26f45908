import { within } from '../../base/waiting.js';
import type { StrongFeature } from '../../learning/model.js';
import type { PageReport } from './report.js';

const FEATURES_RANKED = 100;
/** Ranking blocks a shard or this thread, so these limit how often it runs and what share of the time it takes. */
const RANK_EVERY_MS = 3000;
const MAX_PAUSE_MS = 30_000;
const RANK_SHARE = 0.005;
const RANK_WAIT_MS = 500;

/** The served model. Versions share a `lineage` if each is the previous one with more examples learned. */
export interface RankedModel {
  lineage: string;
  version: string;
}

/** Caches the strongest features of the served model, and refreshes them as often as is affordable. */
export class Ranking {
  private latest: (RankedModel & { features: StrongFeature[]; time: number }) | undefined;
  private pending: Promise<void> | undefined;
  private cooldown = { lineage: '', until: 0 };

  constructor(
    private readonly model: () => RankedModel | undefined,
    private readonly rank: (count: number) => Promise<StrongFeature[]>,
  ) {}

  /**
   * A ranking of an earlier version is returned with its time. One of another lineage may be quite wrong, and is
   * withheld.
   */
  async report(): Promise<Pick<PageReport, 'strongest' | 'rankedAt'>> {
    await within(RANK_WAIT_MS, this.refresh());
    const { latest } = this;
    const model = this.model();
    if (!latest || (model && model.lineage !== latest.lineage)) return {};
    return { strongest: latest.features, rankedAt: model?.version === latest.version ? undefined : latest.time };
  }

  private async refresh(): Promise<void> {
    const model = this.model();
    if (!model || this.pending) return;
    const isCurrent = model.lineage === this.latest?.lineage && model.version === this.latest.version;
    const startedAt = performance.now();
    if (isCurrent || (model.lineage === this.cooldown.lineage && startedAt < this.cooldown.until)) return;
    const time = Date.now();
    this.pending = this.rank(FEATURES_RANKED)
      .then((features) => {
        this.latest = { ...model, features, time };
      })
      // The page already reports the failing shard or file, and shows the last ranking meanwhile.
      .catch(() => {})
      .finally(() => {
        const pause = Math.max(RANK_EVERY_MS, (performance.now() - startedAt) / RANK_SHARE);
        this.cooldown = { lineage: model.lineage, until: performance.now() + Math.min(MAX_PAUSE_MS, pause) };
        this.pending = undefined;
      });
    await this.pending;
  }
}
