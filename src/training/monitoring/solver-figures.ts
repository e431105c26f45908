/** Each figure that a solver can report: its metric, its name for people, and the metric's help. */
export const SOLVER_FIGURES = {
  passes: ['solver_passes', 'pass', 'Passes of the current or last fit'],
  objective: ['solver_objective', 'objective', 'What the solver minimises, after its last pass'],
  nonzero: ['solver_nonzero_weights', 'non-zeros', 'Weights that are not zero'],
  active: ['solver_active_features', 'active', 'Features that the KKT filter lets through'],
  keys: ['solver_features', 'keys', 'Features that the tail filter has kept'],
  violation: ['solver_kkt_violation_ratio', 'violation', 'The relative KKT violation of the last pass'],
  rounds: ['solver_rounds', 'round', 'Rounds of trees in the current or last fit'],
  leaves: ['solver_leaves', 'leaves', 'The leaves of all those trees'],
  trainingLoss: ['solver_training_loss', 'training loss', 'Their log loss or RMSE on the training rows'],
  validationLoss: ['solver_validation_loss', 'validation loss', 'The same on the validation files'],
  epoch: ['solver_epochs', 'epoch', 'Epochs that every item has finished'],
  trainRmse: ['solver_train_rmse', 'train RMSE', 'The error on the training ratings during the last of them'],
  testRmse: ['solver_test_rmse', 'test RMSE', 'The same on the test ratings'],
  updatesPerSecond: ['solver_updates_per_second', 'updates a second', 'Of ratings, by all workers together'],
  users: ['solver_users', 'users', 'Users of a ratings model'],
  items: ['solver_items', 'items', 'Its items'],
  ratings: ['solver_ratings', 'ratings', 'The ratings that it keeps, one a pair'],
} as const;

export type SolverFigures = Partial<Record<keyof typeof SOLVER_FIGURES, number>>;

/** The fits of a stream's window. */
export interface RefitView {
  readonly fits: number;
  readonly failures: number;
  readonly windowExamples: number;
  readonly windowBytes: number;
  /** Of the last fit that ended well. */
  readonly seconds: number | undefined;
}

/** Each figure's name and value, as people read them. */
export function describeSolver(figures: SolverFigures = {}): [name: string, text: string][] {
  return Object.entries(SOLVER_FIGURES).flatMap(([key, [, name]]): [string, string][] => {
    const value = figures[key as keyof SolverFigures];
    if (value === undefined) return [];
    const isTiny = value !== 0 && Math.abs(value) < 0.001;
    return [[name, isTiny ? value.toExponential(1) : value.toLocaleString('en', { maximumFractionDigits: 4 })]];
  });
}

export const formatSolver = (figures: SolverFigures): string =>
  describeSolver(figures)
    .map((pair) => pair.join(' '))
    .join(', ');
