import { failure, messageOf, quote, usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import type { Cluster } from '../../parameter-server/client/cluster.js';
import { championIn, type ModelStanding, standingsIn, unknownModel } from '../../parameter-server/model-set.js';
import type { Commands } from '../../serving/commands.js';
import { formatDifference, summarizeModels } from '../../training/monitoring/standings.js';
import type { Summary } from '../../training/run-contract.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';

const JUDGE_EVERY_MS = 1000;
/** A challenger that cannot read more than this share of the examples would fail as many callers. */
const MOST_UNPAIRED = 0.01;

/** Of the challengers whose whole interval lies below the champion by `minGain`, the one that is surest to lead most. */
export function winnerOf(
  standings: ModelStanding[],
  { minGain, minExamples }: PipelineConfig['promotion'],
): ModelStanding | undefined {
  const highOf = ({ difference }: ModelStanding): number => {
    const { examples = 0, unpaired = 0, high = Infinity } = difference ?? {};
    return examples >= minExamples && unpaired <= MOST_UNPAIRED * examples ? high : Infinity;
  };
  return standings.filter((standing) => highOf(standing) < -minGain).sort((a, b) => highOf(a) - highOf(b))[0];
}

/** Promotes challengers: when an operator says so, and when a lead is significant. */
export class PromotionController {
  private timer: NodeJS.Timeout | undefined;
  private judging: Promise<void> | undefined;
  private isTainted = false;

  constructor(
    private readonly cluster: Cluster,
    private readonly settings: PipelineConfig['promotion'],
    private readonly log: Log,
    /** Lets this process serve the new champion at once. Others hear of it from the shards. */
    private readonly onPromoted?: () => Promise<unknown>,
  ) {}

  commands(isHeld = (): boolean => false): Commands {
    const run: Commands[string]['run'] = async ({ model }) => {
      if (model === undefined) throw usageError('model: is required. Name the model to promote.');
      const previous = await this.promote(model);
      const message =
        previous === model ? `${model} is the champion already.` : `${model} is the champion, in place of ${previous}.`;
      const hold = isHeld() ? ' Callers get the guard’s snapshot until it is released.' : '';
      return { message: message + hold, champion: model, previous };
    };
    return { promote: { fields: ['model'], run } };
  }

  /** Judges at an interval, while `isFit` says that the latest examples are ones to judge by. */
  watch(isFit: () => boolean): void {
    if (!this.settings.automatic) return;
    this.timer = setInterval(() => {
      if (this.judging || !isFit()) return;
      this.judging = (this.isTainted ? this.compareAnew() : this.judge())
        .catch((error: unknown) => this.log.warn(`A promotion failed: ${messageOf(error)}`))
        .finally(() => {
          this.judging = undefined;
        });
    }, JUDGE_EVERY_MS).unref();
  }

  /** Hears that the latest examples are suspect. Whichever model a broken feed harms least has not shown itself better. */
  distrust(): void {
    this.isTainted = true;
  }

  /** A run's part of the summary. The differences are from the champion that it ended with, before it is judged. */
  async conclude(mayPromote: boolean): Promise<Pick<Summary, 'champion' | 'models'>> {
    const standings = standingsIn(this.cluster.statuses);
    if (standings.length < 2) return {};
    if (mayPromote && !this.isTainted) await this.judge();
    else if (mayPromote && this.settings.automatic)
      this.log.warn('No challenger is promoted, since the comparison includes examples that alarmed the guard');
    const champion = championIn(this.cluster.statuses);
    return {
      champion,
      models: summarizeModels(standings).map((model) => ({ ...model, champion: model.name === champion })),
    };
  }

  /** Goes by the statuses that the last heartbeat brought. */
  private async judge(): Promise<void> {
    const { cluster, settings } = this;
    const winner = settings.automatic && winnerOf(standingsIn(cluster.statuses), settings);
    if (winner) await this.crown(winner.name, `its loss differs by ${formatDifference(winner.difference)}`);
  }

  private async compareAnew(): Promise<void> {
    const { cluster } = this;
    const { champion, term, renewals = 0 } = cluster.reign;
    if (standingsIn(cluster.statuses).length > 1) {
      await cluster.promote({ champion, term: term + 1, renewals: renewals + 1 });
      this.log.info('The challengers are compared anew, without the examples that alarmed the guard');
    }
    this.isTainted = false;
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    await this.judging;
  }

  /** Gives the name of the champion before it. */
  private async promote(name: string): Promise<string> {
    await this.cluster.poll([]);
    const standings = standingsIn(this.cluster.statuses);
    if (standings.length === 0)
      throw usageError('The shards hold no challenger. List some under challengers, and let them learn.');
    const chosen = standings.find((standing) => standing.name === name);
    const names = standings.map((standing) => standing.name);
    if (!chosen) throw usageError(unknownModel(name, names));
    if (chosen.examples === 0) throw failure(`${quote(name)} has learned nothing yet. Promote it once it has.`);
    if (!(await this.crown(name, 'an operator has promoted it')))
      throw failure('Another promotion came first. Look at the status page, and try again.');
    return standings.find(({ champion }) => champion)?.name ?? name;
  }

  private async crown(name: string, reason: string): Promise<boolean> {
    const { cluster } = this;
    const { reign, statuses } = cluster;
    const champion = statuses[0].contest?.standings.find((standing) => standing.name === name)?.id ?? 0;
    const isNew = champion !== reign.champion;
    await cluster.promote(isNew ? { ...reign, champion, term: reign.term + 1 } : reign);
    const hasWon = cluster.reign.champion === champion;
    if (hasWon && isNew) this.log.info(`${name} is now the champion: ${reason}`);
    await this.onPromoted?.();
    return hasWon;
  }
}
