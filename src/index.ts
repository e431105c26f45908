import type { Model, ModelOptions, Pipeline, PipelineOptions } from './library/types.js';

export type * from './library/types.js';

/** Loads a model file, to predict in this process. */
export async function loadModel(path: string, options: ModelOptions = {}): Promise<Model> {
  return (await import('./library/model.js')).openModel(path, options);
}

/** Builds a pipeline from the path of a pipeline file, or from the same settings as an object. */
export async function createPipeline(
  settings: string | Record<string, unknown>,
  options: PipelineOptions = {},
): Promise<Pipeline> {
  return (await import('./library/pipeline.js')).buildPipeline(settings, options);
}
