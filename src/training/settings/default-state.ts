import { createHash } from 'node:crypto';
import { resolve } from 'node:path';
import { componentsOf } from '../../base/components.js';
import { consumerGroupOf } from '../../kafka/pipeline.js';
import { isSolverType } from '../../learning/model-type.js';
import type { ConfigurableComponent } from './component-settings.js';
import type { PipelineConfig } from './pipeline.js';

const PARENT_FOLDER = 'freshet-state';

/** Pipelines with the same name but a different group or topics must not load each other's state. */
function folderName(config: PipelineConfig): string {
  const topics = config.source.kafka?.topic ?? [];
  const identity = JSON.stringify([config.name, consumerGroupOf(config), topics.toSorted()]);
  const hash = createHash('sha256').update(identity).digest('hex').slice(0, 8);
  return `${config.name.replace(/[^\w-]/g, '_').slice(0, 40)}-${hash}`;
}

/** A service on a topic keeps its state under `home`, unless its settings say where. */
export function withDefaultState(config: PipelineConfig, home: string): PipelineConfig {
  const { source, state, shards, model } = config;
  const holdsModel = !shards.addresses || isSolverType(model.type);
  const isWantedByComponent = componentsOf<ConfigurableComponent>().some(({ settings }) =>
    settings?.needsState?.(config),
  );
  const needsState = holdsModel ? source.kafka !== undefined : isWantedByComponent;
  if (state.dir || !needsState) return config;
  return { ...config, state: { ...state, dir: resolve(home, PARENT_FOLDER, folderName(config)) } };
}
