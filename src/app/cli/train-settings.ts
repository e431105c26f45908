import { usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import type { Flags } from '../../base/process.js';
import { isMapping } from '../../base/settings/values.js';
import { sourceTraits } from '../../training/interfaces/connector.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { loadConfig } from '../settings/load.js';
import { applyOverride, type Override, type Settings } from '../settings/parse.js';
import { serviceOnlySettings } from '../settings/schema.js';
import { useOutcomeFiles } from './outcome-files.js';

/** Through these settings, a run on files would reach the callers and the topics of the pipeline's service. */
const OUTPUTS = [...serviceOnlySettings, 'serving.kafka', 'serving.model'];

/** A run on files must not take the ports of a service that reads a topic. */
const LISTENERS = ['http.listen', 'admin.listen', 'grpc.listen'];

function isSet(settings: Settings, path: string): boolean {
  return Boolean(path.split('.').reduce<unknown>((parent, key) => (parent as Settings | undefined)?.[key], settings));
}

/** Returns the settings through which a run on files would change the service's own model. */
function pathsToModel({ shards, peers }: Settings, flags: Flags): string[] {
  const paths = flags.state ? [] : ['state.dir', 'state.history'];
  // A solver's processes coordinate through the shards, and do not touch the online model there.
  if (peers || typeof shards === 'number') return paths;
  return [...paths, isMapping(shards) ? 'shards.addresses' : 'shards'];
}

function dropServiceSettings(settings: Settings, flags: Flags, log: Log): void {
  const deadLetters = isSet(settings, 'input.deadLetters.topic') ? ['input.deadLetters'] : [];
  const listeners = isSet(settings, 'source.kafka') ? LISTENERS : [];
  const modelPaths = flags.intoPipeline ? [] : pathsToModel(settings, flags);
  const dropped = [...OUTPUTS, ...listeners, ...deadLetters, ...modelPaths].filter((path) => isSet(settings, path));
  for (const path of dropped) applyOverride(settings, [path, null]);
  if (dropped.length === 0) return;
  const dropsModel = dropped.some((path) => modelPaths.includes(path));
  const hint = dropsModel ? '. To learn into its model, add --into-pipeline' : '';
  log.info(`"train" leaves out the pipeline's ${dropped.join(', ')}${hint}`);
}

/** Loads the settings of `train`. Given a service's pipeline, it leaves that service alone unless --into-pipeline is set. */
export async function loadTrainingConfig(files: string[], flags: Flags, log: Log): Promise<PipelineConfig> {
  const pipeline = flags.pipeline as string | undefined;
  const overrides: Override[] = files.length > 0 ? [['source', { files }]] : [];
  const misplaced = files.find((file) => /\.ya?ml$/i.test(file));
  if (misplaced)
    throw usageError(
      `${misplaced} looks like a pipeline file, and "train" takes data files. Write --pipeline ${misplaced}.`,
    );
  if (files.length === 0 && !(pipeline && sourceTraits(await loadConfig(pipeline, flags)).paths))
    throw usageError('There is no data to learn from. Name files, or a --pipeline whose source is files.');
  if (flags.intoPipeline) {
    if (!pipeline) throw usageError('--into-pipeline needs --pipeline, which names the model to learn into.');
    // The default state folder depends on the source that the files are about to replace.
    const { state, shards } = await loadConfig(pipeline, flags);
    if (!state.dir && !shards.addresses)
      throw usageError(`--into-pipeline: ${pipeline} keeps no model to learn into. Set state.dir in it.`);
    if (state.dir) overrides.push(['state.dir', state.dir]);
  }
  return loadConfig(pipeline, flags, overrides, (settings) => {
    dropServiceSettings(settings, flags, log);
    useOutcomeFiles(settings, flags);
  });
}
