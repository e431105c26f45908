import { within } from '../../base/waiting.js';
import type { StrongFeature } from '../../learning/model.js';
import type { Report } from './report.js';

const STRONGEST = 100;
/** Ranking holds up a shard or this thread, so it is done at most this often, and this share of the time. */
const RANK_EVERY_MS = 3000;
const LONGEST_REST_MS = 30_000;
const RANK_SHARE = 0.005;
const RANK_WAIT_MS = 500;

/** The model that answers. A `line` is a run of versions of which each is the last one with more learned. */
export interface RankedModel {
  line: string;
  version: string;
}

/** The strongest features of the served model, as often as that can be afforded. */
export class Ranking {
  private latest: (RankedModel & { features: StrongFeature[]; time: number }) | undefined;
  private underWay: Promise<void> | undefined;
  private rest = { line: '', until: 0 };

  constructor(
    private readonly model: () => RankedModel | undefined,
    private readonly rank: (most: number) => Promise<StrongFeature[]>,
  ) {}

  /** A list of an earlier version comes with its time. One of another line may have the opposite signs, and is not given. */
  async report(): Promise<Pick<Report, 'strongest' | 'rankedAt'>> {
    await within(RANK_WAIT_MS, this.refresh());
    const { latest } = this;
    const model = this.model();
    if (!latest || (model && model.line !== latest.line)) return {};
    return { strongest: latest.features, rankedAt: model?.version === latest.version ? undefined : latest.time };
  }

  private async refresh(): Promise<void> {
    const model = this.model();
    if (!model || this.underWay) return;
    const isCurrent = model.line === this.latest?.line && model.version === this.latest.version;
    const startedAt = performance.now();
    if (isCurrent || (model.line === this.rest.line && startedAt < this.rest.until)) return;
    const time = Date.now();
    this.underWay = this.rank(STRONGEST)
      .then((features) => {
        this.latest = { ...model, features, time };
      })
      // The page says that a shard or the file is at fault, and keeps the last list meanwhile.
      .catch(() => {})
      .finally(() => {
        const pause = Math.max(RANK_EVERY_MS, (performance.now() - startedAt) / RANK_SHARE);
        this.rest = { line: model.line, until: performance.now() + Math.min(LONGEST_REST_MS, pause) };
        this.underWay = undefined;
      });
    await this.underWay;
  }
}
