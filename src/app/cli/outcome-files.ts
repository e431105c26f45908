import type { Flags } from '../../base/process.js';
import { isMapping } from '../../base/settings/values.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import type { Settings } from '../settings/parse.js';

/* Adapts a pipeline's label join to the commands that read files. */

/** `--outcomes` takes the place of the pipeline's own outcomes. By default they name their id and time as a decision log does. */
export function useOutcomeFiles(settings: Settings, { outcomes: files }: Flags): void {
  if (files) settings.outcomes = { key: 'id', time: 'ts', ...(settings.outcomes as Settings), source: { files } };
}

/** A join of topics stores its progress on the shards, so only a trainer can run it. Returns whether there was one. */
export function dropJoinOfTopics(settings: Settings): boolean {
  const { outcomes, history } = settings;
  if (!isMapping(outcomes) || !isMapping(outcomes.source) || !outcomes.source.kafka) return false;
  // History takes its times from the join, unless it names its own.
  if (isMapping(history) && (history.time ?? outcomes.time) === outcomes.time)
    settings.history = { time: outcomes.time, timeUnit: outcomes.timeUnit, ...history };
  settings.outcomes = undefined;
  return true;
}

/** A finished model is judged on the labels of whole windows, and its history does not come from the pipeline. */
export function forJoiningOnly(config: PipelineConfig): PipelineConfig {
  const outcomes = config.outcomes && { ...config.outcomes, learnAfter: undefined };
  return { ...config, outcomes, history: undefined };
}
