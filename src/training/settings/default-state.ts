import { createHash } from 'node:crypto';
import { resolve } from 'node:path';
import { hasEnd } from '../../base/settings/rules.js';
import { canHold } from '../../extensions/guard/settings.js';
import type { PipelineConfig } from './pipeline.js';
import { isSolverType } from './solvers.js';

const PARENT_FOLDER = 'freshet-state';

/** The consumer group of a pipeline on a topic. */
export const groupOf = ({ name, source }: PipelineConfig): string => source.kafka?.group ?? `freshet-${name}`;

/** Pipelines of one name that differ in their group or their topics must not take up each other's state. */
function folderName(config: PipelineConfig): string {
  const topics = config.source.kafka?.topic ?? [];
  const identity = JSON.stringify([config.name, groupOf(config), topics.toSorted()]);
  const hash = createHash('sha256').update(identity).digest('hex').slice(0, 8);
  return `${config.name.replace(/[^\w-]/g, '_').slice(0, 40)}-${hash}`;
}

/** A service on a topic keeps its state under `home`, unless its settings say where. */
export function withDefaultState(config: PipelineConfig, home: string): PipelineConfig {
  const { source, state, shards, model, guard } = config;
  const holdsModel = !shards.addresses || isSolverType(model.type);
  // Shard processes outlast their trainer, and so must its guard's hold.
  const needsState = holdsModel ? source.kafka !== undefined : canHold(guard) && !guard?.dir && !hasEnd(source);
  if (state.dir || !needsState) return config;
  return { ...config, state: { ...state, dir: resolve(home, PARENT_FOLDER, folderName(config)) } };
}
