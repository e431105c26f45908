import { messageOf } from '../../../base/errors.js';
import type { Model } from '../../../learning/model.js';
import { allGather, type Peers } from '../../../runtime/peers/peers.js';
import type { SolverFigures } from '../../../training/monitoring/solver-figures.js';
import { digestOf } from '../../../training/solvers/saved-progress.js';
import type { Fit, SolverJob } from '../../../training/solvers/solver.js';
import { type Forest, leavesOf, roundsOf } from '../forest/forest.js';
import { ForestBuilder } from './builder.js';
import { rowsIn } from './chunks.js';
import type { Crew } from './crew.js';
import type { Prepared } from './preparation.js';
import { DEFAULT_ROUNDS } from './settings.js';

/** The training loss takes a pass over the rows, so it is measured only for a report. */
const REPORT_EVERY = 10;
/** A model's file holds it as one JSON text, of about 70 bytes a node. */
const MAX_NODES = 3_000_000;

const firstRounds = (forest: Forest, rounds: number): Forest => ({
  ...forest,
  trees: forest.trees.slice(0, rounds * forest.base.length),
  ...(forest.validation && { validation: forest.validation.slice(0, rounds) }),
});

/** The last round, from 1, whose loss was lower than the best before it by more than `minGain`. */
function bestRound(losses: number[], minGain: number): number {
  let best = 0;
  for (let at = 1; at < losses.length; at++) if (losses[at] < losses[best] - minGain) best = at;
  return best + 1;
}

/** The main thread's part in the rounds: it collects the trees, reports, saves, and decides when to stop. */
export class Boosting {
  private forest: Forest;
  private savedRounds = 0;
  private readonly rounds: number;
  /** All that a tree depends on. Rounds, workers and their division are not among it, so a rerun may change them. */
  private readonly digest: string;

  constructor(
    private readonly job: SolverJob,
    private readonly crew: Crew,
    private readonly peers: Peers,
    private readonly prepared: Prepared,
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
    const { job, crew, peers, rounds } = this;
    const { spec, problem, glossary, keys } = this.prepared;
    await this.resume();
    const { forest } = this;
    const builder = new ForestBuilder(
      forest,
      problem.plan,
      problem.bins,
      glossary,
      spec.columns.map(({ name }) => name),
    );
    const resumed = forest.trees.length > 0 ? { forest, keys } : undefined;
    if (!this.isDone())
      await crew.load({ ...problem, resumed }, peers, rowsIn([...problem.training, ...problem.validation]));
    let trainingLoss: number | undefined;
    for (let round = roundsOf(forest); !this.isDone(); round++) {
      const measuresTraining = (round + 1) % REPORT_EVERY === 0 || round + 1 === rounds;
      const [result] = await crew.all((hand) => hand.call('round', { round, measuresTraining }));
      for (const tree of result.trees) builder.add(tree);
      if (result.validationLoss !== undefined)
        forest.validation = [...(forest.validation ?? []), result.validationLoss];
      trainingLoss = result.trainingLoss;
      if (measuresTraining) job.report(this.figuresOf(forest, trainingLoss));
      if (job.saved?.isDue) await this.save();
      if (builder.nodes <= MAX_NODES) continue;
      job.log.warn(`The trees have over ${MAX_NODES} nodes after ${round + 1} rounds, and no more are added.`);
      break;
    }
    const kept = this.bestRound() ?? roundsOf(forest);
    if (kept < roundsOf(forest))
      job.log.info(`The validation loss was best after round ${kept}, so the model ends there`);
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

  /** A fit is worth more than its saved copy, so a failure here does not end it. */
  async save(): Promise<void> {
    const { saved, log } = this.job;
    const rounds = roundsOf(this.forest);
    if (rounds <= this.savedRounds) return;
    this.savedRounds = rounds;
    await saved
      ?.save(this.digest, rounds, async () => this.modelOf(this.forest))
      .catch((error: unknown) => log.warn(`Round ${rounds} was not saved: ${messageOf(error)}`));
  }

  /** Peers save at their own times, and all go on from the one that got furthest. */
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

  /** Undefined unless the fit stops early. */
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
