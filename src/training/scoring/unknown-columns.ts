import { quote } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { suggest } from '../../base/suggest.js';
import { foldName } from '../../records/features/column-names.js';
import { columnAt } from '../../records/features/columns.js';
import type { ModelSpec } from '../../records/spec.js';
import type { PipelineConfig } from '../settings/pipeline.js';

/** A column that is missing from the first records may still appear, so this is only a warning. */
export function warnOfUnknownColumns({ evaluation }: PipelineConfig, { columns, layout }: ModelSpec, log: Log): void {
  const names = columns.map(({ name }) => name);
  for (const setting of ['baseline', 'by', 'time'] as const) {
    for (const chosen of [evaluation[setting] ?? []].flat()) {
      if (names.some((name) => foldName(name) === foldName(columnAt(layout, chosen)))) continue;
      log.warn(`evaluation.${setting}: the first records had no column ${quote(chosen)}. ${suggest(chosen, names)}`);
    }
  }
}
