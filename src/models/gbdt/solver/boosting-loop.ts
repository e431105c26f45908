import { messageOf } from '../../../base/errors.js';
import type { Model } from '../../../learning/model.js';
import { allGather, type Peers } from '../../../runtime/peers/peers.js';
import type { SolverFigures } from '../../../training/monitoring/solver-figures.js';
import { digestOf } from '../../../training/solvers/saved-progress.js';
import type { Fit, SolverJob } from '../../../training/solvers/solver.js';
import { type Forest, leavesOf, roundsOf } from '../forest/forest.js';
import { rowsIn } from './chunks.js';
import { ForestBuilder } from './forest-builder.js';
import type { PreparedData } from './preparation.js';
import { DEFAULT_ROUNDS } from './settings.js';
import type { TreeThreads } from './tree-threads.js';

/** The training loss takes a pass over the rows, so it is measured only for a report. */
const REPORT_EVERY = 10;
/** A model file holds the forest as one JSON string, of about 70 bytes a node. */
const MAX_NODES = 3_000_000;

const firstRounds = (forest: Forest, rounds: number): Forest => ({
  ...forest,
  trees: forest.trees.slice(0, rounds * forest.base.length),
  ...(forest.validation && { validation: forest.validation.slice(0, rounds) }),
});

/** Returns the last round, counting from 1, that improved on the best loss so far by more than `minGain`. */
function bestRound(losses: number[], minGain: number): number {
  let best = 0;
  for (let at = 1; at < losses.length; at++) if (losses[at] < losses[best] - minGain) best = at;
  return best + 1;
}

/** The main thread's side of boosting: collects the trees, reports and saves progress, and decides when to stop. */
export class BoostingLoop {
  private forest: Forest;
  private savedRounds = 0;
  private readonly rounds: number;
  /** Covers everything that the trees depend on. It omits the rounds, workers and parallelism, so a rerun may change them. */
  private readonly digest: string;

  constructor(
    private readonly job: SolverJob,
    private readonly threads: TreeThreads,
    private readonly peers: Peers,
    private readonly prepared: PreparedData,
  ) {
    const { settings, objective } = prepared.problem;
    this.rounds = job.config.model.rounds ?? DEFAULT_ROUNDS;
    this.forest = { base: objective.base, features: [], trees: [] };
    this.digest = digestOf(
      prepared.spec,
      prepared.identities,
      objective,
      { ...settings, histogramBytes: 0 },
      job.wantsNames,
    );
  }

  async run(): Promise<Fit> {
    const { job, threads, peers, rounds } = this;
    const { spec, problem, dictionary, keys } = this.prepared;
    await this.resume();
    const { forest } = this;
    const builder = new ForestBuilder(
      forest,
      problem.plan,
      problem.bins,
      dictionary,
      spec.columns.map(({ name }) => name),
    );
    const resumed = forest.trees.length > 0 ? { forest, keys } : undefined;
    if (!this.isDone())
      await threads.load({ ...problem, resumed }, peers, rowsIn([...problem.training, ...problem.validation]));
    let trainingLoss: number | undefined;
    for (let round = roundsOf(forest); !this.isDone(); round++) {
      const measuresTraining = (round + 1) % REPORT_EVERY === 0 || round + 1 === rounds;
      const [result] = await threads.all((worker) => worker.call('round', { round, measuresTraining }));
      for (const tree of result.trees) builder.add(tree);
      if (result.validationLoss !== undefined)
        forest.validation = [...(forest.validation ?? []), result.validationLoss];
      trainingLoss = result.trainingLoss;
      if (measuresTraining) job.report(this.figuresOf(forest, trainingLoss));
      if (job.saved?.isDue) await this.save();
      if (builder.nodes <= MAX_NODES) continue;
      job.log.warn('Boosting stopped early: the trees reached the node limit', { limit: MAX_NODES, rounds: round + 1 });
      break;
    }
    const kept = this.bestRound() ?? roundsOf(forest);
    if (kept < roundsOf(forest))
      job.log.info('Early stopping: the model ends at the round with the best validation loss', { round: kept });
    if (forest.trees.every(({ length }) => length === 1))
      job.log.warn(
        'No tree found a split, so every row gets the same prediction. Check the features, or lower model.minLeafRows.',
      );
    const final = firstRounds(forest, kept);
    return {
      model: this.modelOf(final),
      figures: this.figuresOf(final, kept < roundsOf(forest) ? undefined : trainingLoss),
    };
  }

  /** Saves the rounds so far. A failure is only logged, because the fit can finish without a saved copy. */
  async save(): Promise<void> {
    const { saved, log } = this.job;
    const rounds = roundsOf(this.forest);
    if (rounds <= this.savedRounds) return;
    this.savedRounds = rounds;
    await saved
      ?.save(this.digest, rounds, async () => this.modelOf(this.forest))
      .catch((error: unknown) => log.warn(`Could not save the fit's progress: ${messageOf(error)}`, { round: rounds }));
  }

  /** Peers save independently, so all of them resume from the peer that saved the most rounds. */
  private async resume(): Promise<void> {
    const { job, peers } = this;
    const own = await job.saved?.load(this.digest);
    const steps = await allGather(peers, own?.step ?? 0);
    const furthest = steps.indexOf(Math.max(...steps));
    const forest = (await allGather(peers, furthest === peers.index ? own?.model.spec.forest : null))[furthest];
    if (!forest) return;
    this.forest = firstRounds(forest, this.rounds);
    this.savedRounds = own?.step ?? 0;
    job.log.info(`Resuming after round ${roundsOf(this.forest)}`);
  }

  /** Returns undefined unless early stopping is on. */
  private bestRound(): number | undefined {
    const { patience, minGain = 0 } = this.job.config.training.validation ?? {};
    return patience && this.forest.validation && bestRound(this.forest.validation, minGain);
  }

  private isDone(): boolean {
    const done = roundsOf(this.forest);
    const { patience = Infinity } = this.job.config.training.validation ?? {};
    return done >= this.rounds || done - (this.bestRound() ?? done) >= patience;
  }

  private figuresOf(forest: Forest, trainingLoss: number | undefined): SolverFigures {
    return {
      rounds: roundsOf(forest),
      leaves: leavesOf(forest),
      trainingLoss,
      validationLoss: forest.validation?.at(-1),
    };
  }

  private modelOf(forest: Forest): Model {
    const { spec, problem } = this.prepared;
    return { name: this.job.config.name, examples: problem.allRows, spec: { ...spec, forest }, blocks: [] };
  }
}
