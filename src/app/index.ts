import type { Model, ModelOptions, Pipeline, PipelineOptions, Prediction } from './library/types.js';

export type * from './library/types.js';

/** Loads a model file, to predict in this process. */
export async function loadModel<Result = Prediction>(path: string, options: ModelOptions = {}): Promise<Model<Result>> {
  return (await import('./library/model.js')).openModel(path, options) as Promise<Model<Result>>;
}

/** Builds a pipeline from the path of a pipeline file, or from the same settings as an object. */
export async function createPipeline<Result = Prediction>(
  settings: string | Record<string, unknown>,
  options: PipelineOptions = {},
): Promise<Pipeline<Result>> {
  return (await import('./library/pipeline.js')).buildPipeline(settings, options) as Promise<Pipeline<Result>>;
}
