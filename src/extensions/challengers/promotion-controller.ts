import { failure, messageOf, quote, usageError } from '../../base/errors.js';
import type { Log, LogFields } from '../../base/log.js';
import type { Cluster } from '../../parameter-server/client/cluster.js';
import { championIn, type ModelStanding, standingsIn, unknownModel } from '../../parameter-server/model-set.js';
import { isSettling } from '../../parameter-server/settling/mark.js';
import type { Commands } from '../../serving/commands.js';
import { formatDifference, summarizeModels } from '../../training/monitoring/standings.js';
import type { Summary } from '../../training/run-contract.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';

const EVALUATE_EVERY_MS = 1000;
/**
 * A challenger that cannot read more than this share of the examples is not promoted, since it would fail as many
 * requests.
 */
const MAX_UNPAIRED_SHARE = 0.01;

/**
 * Returns the challenger with the lowest upper bound, among those whose whole interval beats the champion by `minGain`.
 */
export function winnerOf(
  standings: ModelStanding[],
  { minGain, minExamples }: PipelineConfig['promotion'],
): ModelStanding | undefined {
  const upperBoundOf = ({ difference }: ModelStanding): number => {
    const { examples = 0, unpaired = 0, high = Infinity } = difference ?? {};
    return examples >= minExamples && unpaired <= MAX_UNPAIRED_SHARE * examples ? high : Infinity;
  };
  return standings
    .filter((standing) => upperBoundOf(standing) < -minGain)
    .sort((a, b) => upperBoundOf(a) - upperBoundOf(b))[0];
}

/** Promotes a challenger on an operator's command, or automatically when its lead is significant. */
export class PromotionController {
  private timer: NodeJS.Timeout | undefined;
  private evaluating: Promise<void> | undefined;
  private isUnreliable = false;

  constructor(
    private readonly cluster: Cluster,
    private readonly settings: PipelineConfig['promotion'],
    private readonly log: Log,
    /** Lets this process serve the new champion at once. Other processes learn of it from the shards. */
    private readonly onPromoted?: () => Promise<unknown>,
  ) {}

  commands(isHeld = (): boolean => false): Commands {
    const run: Commands[string]['run'] = async ({ model }) => {
      if (model === undefined) throw usageError('model: is required. Name the model to promote.');
      const previous = await this.promote(model);
      const message =
        previous === model ? `${model} is the champion already.` : `${model} is the champion, in place of ${previous}.`;
      const hold = isHeld() ? ' Callers get the guard’s snapshot until it is released.' : '';
      const wait = isSettling(this.cluster.statuses) ? ' Callers get the former model until settling ends.' : '';
      return { message: message + hold + wait, champion: model, previous };
    };
    return { promote: { fields: ['model'], run } };
  }

  /** Looks for a winner at an interval, while `isFit` says that the latest examples can be trusted. */
  watch(isFit: () => boolean): void {
    if (!this.settings.automatic) return;
    this.timer = setInterval(() => {
      if (this.evaluating || !isFit()) return;
      this.evaluating = (this.isUnreliable ? this.restartComparison() : this.promoteWinner())
        .catch((error: unknown) => this.log.warn(`A promotion failed: ${messageOf(error)}`))
        .finally(() => {
          this.evaluating = undefined;
        });
    }, EVALUATE_EVERY_MS).unref();
  }

  /** Marks the comparison as unreliable. The model that corrupt data harms least has not shown itself to be better. */
  distrust(): void {
    this.isUnreliable = true;
  }

  /** Returns the models' part of the summary. Differences are measured from the champion before any final promotion. */
  async conclude(mayPromote: boolean): Promise<Pick<Summary, 'champion' | 'models'>> {
    const standings = standingsIn(this.cluster.statuses);
    if (standings.length < 2) return {};
    if (mayPromote && !this.isUnreliable) await this.promoteWinner();
    else if (mayPromote && this.settings.automatic)
      this.log.warn('No challenger is promoted, since the comparison includes examples that alarmed the guard');
    const champion = championIn(this.cluster.statuses);
    return {
      champion,
      models: summarizeModels(standings).map((model) => ({ ...model, champion: model.name === champion })),
    };
  }

  /** Uses the shard statuses from the last heartbeat. */
  private async promoteWinner(): Promise<void> {
    const { cluster, settings } = this;
    // A champion that is still adapting to changed features would lose unfairly.
    if (isSettling(cluster.statuses)) return;
    const winner = settings.automatic && winnerOf(standingsIn(cluster.statuses), settings);
    if (winner) await this.setChampion(winner.name, { lossDifference: formatDifference(winner.difference) });
  }

  private async restartComparison(): Promise<void> {
    const { cluster } = this;
    const { champion, term, renewals = 0 } = cluster.championState;
    if (standingsIn(cluster.statuses).length > 1) {
      await cluster.promote({ champion, term: term + 1, renewals: renewals + 1 });
      this.log.info('Restarted the comparison of challengers, to exclude the examples that alarmed the guard');
    }
    this.isUnreliable = false;
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    await this.evaluating;
  }

  /** Returns the name of the previous champion. */
  private async promote(name: string): Promise<string> {
    await this.cluster.poll([]);
    const standings = standingsIn(this.cluster.statuses);
    if (standings.length === 0)
      throw usageError('The shards hold no challenger. List some under challengers, and let them learn.');
    const chosen = standings.find((standing) => standing.name === name);
    const names = standings.map((standing) => standing.name);
    if (!chosen) throw usageError(unknownModel(name, names));
    if (chosen.examples === 0) throw failure(`${quote(name)} has learned nothing yet. Promote it once it has.`);
    if (!(await this.setChampion(name, { by: 'operator' })))
      throw failure('Another promotion came first. Look at the status page, and try again.');
    return standings.find(({ champion }) => champion)?.name ?? name;
  }

  private async setChampion(name: string, reason: LogFields): Promise<boolean> {
    const { cluster } = this;
    const { championState, statuses } = cluster;
    const champion = statuses[0].modelSet?.standings.find((standing) => standing.name === name)?.id ?? 0;
    const isNew = champion !== championState.champion;
    await cluster.promote(isNew ? { ...championState, champion, term: championState.term + 1 } : championState);
    const hasWon = cluster.championState.champion === champion;
    if (hasWon && isNew) this.log.info('Promoted a new champion', { model: name, ...reason });
    await this.onPromoted?.();
    return hasWon;
  }
}
