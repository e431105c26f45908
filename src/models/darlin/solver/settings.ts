import { quote, usageError } from '../../../base/errors.js';
import { suggest } from '../../../base/suggest.js';
import { foldName } from '../../../records/features/column-names.js';
import { ColumnCatalog } from '../../../records/features/columns.js';
import { isSparseFormat, type ModelSpec } from '../../../records/spec.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { groupOf } from './plan.js';

/** What every worker of a run must agree on. */
export interface DarlinSettings {
  l1: number;
  maxDelay: number;
  tolerance: number;
  maxPasses: number;
  tailThreshold: number;
  blockRatio: number;
  /** The groups that are swept first. */
  priority: number[];
  activeSet: boolean;
  hasBias: boolean;
  seed: number;
}

function priorityGroups(names: string[], spec: ModelSpec): number[] {
  const catalog = new ColumnCatalog(spec);
  const known = spec.columns.map(({ name }) => name);
  return names.map((name) => {
    if (!known.some((column) => foldName(column) === foldName(name)))
      throw usageError(`model.priority: the first records have no column ${quote(name)}. ${suggest(name, known)}`);
    return groupOf(catalog.column(name, isSparseFormat(spec.layout.format)).low);
  });
}

export function settingsOf({ model, seed }: PipelineConfig, spec: ModelSpec): DarlinSettings {
  return {
    l1: model.l1 ?? 1,
    maxDelay: model.maxDelay ?? 0,
    tolerance: model.tolerance ?? 1e-6,
    maxPasses: model.maxPasses ?? 1000,
    tailThreshold: model.tailThreshold ?? 0,
    blockRatio: model.blockRatio ?? 2,
    priority: priorityGroups(model.priority ?? [], spec),
    activeSet: model.activeSet ?? true,
    hasBias: spec.bias,
    seed,
  };
}
