import { usageError } from '../../../base/errors.js';
import { computedNames } from '../../../learning/inference/computed-columns.js';
import { declare, refusalOfNames } from '../../../learning/inference/declarations.js';
import { rawNamesOf, refusalOfExpressions } from '../../../learning/inference/expression-checks.js';
import { misspeltNames, type NamedColumn } from '../../../learning/inference/named-columns.js';
import { columnAt } from '../../../records/features/columns.js';
import type { Records } from '../../../records/parser.js';
import { isDelimitedFormat, isSparseFormat, type ModelSpec } from '../../../records/spec.js';
import type { InferenceContext } from '../../../training/negotiation/context.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { componentSettings } from '../../settings/schema.js';

function columnsOutsideInput(config: PipelineConfig): NamedColumn[] {
  const { baseline, by, time } = config.evaluation;
  const evaluated = Object.entries({ baseline, by, time }).flatMap(([key, names]) =>
    [names ?? []].flat().map((name) => ({ setting: `evaluation.${key}`, name })),
  );
  return [...evaluated, ...componentSettings.flatMap(({ columnsRead }) => columnsRead?.(config) ?? [])];
}

/**
 * Fails if any setting names a column that neither the sample nor the stored model has. It is stricter than a run,
 * which must start even if the first records lack a rare field.
 */
export function checkColumnNames(records: Records, spec: ModelSpec, { config, decoders }: InferenceContext): void {
  const { layout } = records;
  const { label = [] } = spec.declared;
  const names = [...new Set([rawNamesOf(spec, records, decoders), computedNames(spec), label].flat())];
  // The first records of sparse text may well lack a namespace.
  const isStrict = !isSparseFormat(layout.format);
  const declared = declare(config.input, layout, undefined);
  const named = columnsOutsideInput(config).map((column) => ({ ...column, name: columnAt(layout, column.name) }));
  const problems = [
    refusalOfExpressions(spec, records, decoders, true) ?? [],
    refusalOfNames(declared, names, { areFinal: isStrict }) ?? [],
    misspeltNames(named, { names, isStrict, mayGrow: !isDelimitedFormat(layout.format), declared }),
  ].flat();
  if (problems.length > 0) throw usageError(problems.join('\n'));
}
