import { componentNamed, componentsOf } from '../../base/components.js';
import type { Log } from '../../base/log.js';
import type { Flags } from '../../base/process.js';
import type { Model } from '../../learning/model.js';
import type { ServedModelType } from '../../serving/predictors.js';
import type { DisplayedModelType } from '../monitoring/panel.js';
import type { ReportingModelType, SolverFigures } from '../monitoring/solver-figures.js';
import type { ConfigurableComponent } from '../settings/component-settings.js';
import type { Solver } from '../solvers/solver.js';

/** `freshet inspect` and `freshet export` for a model type without keyed weights. */
export interface ModelTools {
  inspect(model: Model, flags: Flags): Promise<void>;
  /** Returns the model at these paths if it is of this type, where the shards' readers could not open it. */
  find?(paths: string[], log: Log): Promise<Model | undefined>;
  /** Returns false if neither the sources nor the flags are for this type. */
  export?(sources: string[], out: string, flags: Flags, log: Log): Promise<boolean>;
}

/**
 * A value of `model.type`. An online model has `keyed`, and a solver has `loadSolver`. The interfaces that this extends
 * hold the hooks that parsing, learning and serving call.
 */
export interface ModelType extends ServedModelType, ReportingModelType, DisplayedModelType, ConfigurableComponent {
  readonly kind: 'model';
  loadSolver?(): Promise<Solver>;
  /** The figures on the "Solved:" line of the summary that `freshet train` prints. Without any, there is no such line. */
  readonly solutionFigures?: (keyof SolverFigures)[];
  loadTools?(): Promise<ModelTools>;
}

export function modelTypeOf(name: string): ModelType {
  return componentNamed<ModelType>('model', name);
}

export async function loadAllModelTools(): Promise<ModelTools[]> {
  return Promise.all(componentsOf<ModelType>('model').flatMap((type) => type.loadTools?.() ?? []));
}
