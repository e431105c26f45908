import { isDeepStrictEqual } from 'node:util';
import { quote, usageError } from '../../base/errors.js';
import { refusalOfLabelReaders } from '../../records/expressions/label-inputs.js';
import { foldName } from '../../records/features/column-names.js';
import { KIND_LISTS, roleOf } from '../../records/features/columns.js';
import { withDecisions } from '../../records/features/later-columns.js';
import { type Declarations, type InferredColumn, isSparseFormat, type ModelSpec } from '../../records/spec.js';
import { checkEncoding } from '../model-file.js';
import { modelDefinitionOf } from '../model-type.js';
import type { LearningConfig } from '../settings.js';
import { refusalOfBaseline } from './baseline-columns.js';
import { computedNames, expressionChanges, listedAnew, seededExpressions, suppliedOf } from './computed-columns.js';
import { declare, refusalOfNames } from './declarations.js';
import { externalLabelsOf, withReservedIgnored } from './external-labels.js';
import { fixedSettings } from './fixed-settings.js';

export interface Adaptation {
  spec: ModelSpec;
  /** A sentence for each change that the settings make, with its effect on the weights. */
  changes: string[];
}

function changesBetween(before: ModelSpec, after: ModelSpec): string[] {
  const changes = expressionChanges(before, after);
  const { label, formerLabels } = after.declared;
  if (label && label !== before.declared.label && formerLabels?.includes(before.declared.label ?? ''))
    changes.push(`the label is now named ${quote(label)}; records that have its former name are still learned`);
  for (const column of before.columns) {
    const { name } = column;
    const [was, is] = [before, after].map(({ declared }) => roleOf(declared, column).replace('auto', 'read by value'));
    if (was !== is) changes.push(`column ${quote(name)} was ${was} and is now ${is}; other columns keep their weights`);
  }
  const [old, current] = [before, after].map(({ declared }) =>
    declared.crosses.map((cross) => [...cross].sort().join(' × ')),
  );
  for (const cross of current)
    if (!old.includes(cross)) changes.push(`cross ${cross} is new and starts from zero; all weights are kept`);
  for (const cross of old)
    if (!current.includes(cross)) changes.push(`cross ${cross} is no longer used; the other weights are kept`);
  const biasState = after.bias ? 'on' : 'off';
  if (before.bias !== after.bias) changes.push(`the bias is now ${biasState}; all weights are kept`);
  return changes;
}

/**
 * A label that the model has never seen as a column is the old label under a new name. Any other is a different target.
 */
function isLabelRenamed(
  { declared, columns, layout }: ModelSpec,
  label: string | undefined,
  computed: string[],
): boolean {
  if (!declared.label || !label || isSparseFormat(layout.format)) return false;
  const isLabel = (name: string): boolean => foldName(name) === foldName(label);
  if (isLabel(declared.label) || computed.some(isLabel)) return false;
  return Boolean(declared.formerLabels?.some(isLabel)) || !columns.some(({ name }) => isLabel(name));
}

function namesAfterRenaming({ label, formerLabels = [] }: Declarations, renamed: string): string[] {
  return [...formerLabels, label as string].filter((name) => foldName(name) !== foldName(renamed));
}

/**
 * Adapts a stored spec to the current settings. Whatever was inferred stays as it is, since the weights depend on it. A
 * model file that only seeds a pipeline (`isSeed`) may come from data whose label has another name or other values.
 * `decisions` are those about late columns, which the shards store beside the spec.
 */
export function adaptSpec(
  stored: ModelSpec,
  config: LearningConfig,
  place: string,
  isSeed: boolean,
  decisions: InferredColumn[] = [],
): Adaptation {
  checkEncoding(stored, place);
  externalLabelsOf(config)?.checkSpec(stored, place);
  const { input, model } = config;
  const previous = stored.declared;
  let declared: Declarations = declare(input, stored.layout, previous.label);
  const expressions = model.from ? seededExpressions(declared, previous) : {};
  const declaresNoColumns =
    !input.only && input.crosses.length === 0 && KIND_LISTS.every(([list]) => input[list].length === 0);
  if (model.from && declaresNoColumns) {
    const {
      label,
      positive,
      negative,
      weight = previous.weight,
      id = previous.id,
      missing = previous.missing,
      dayFirst = previous.dayFirst,
    } = declared;
    declared = { ...previous, label, positive, negative, weight, id, missing, dayFirst };
  }
  Object.assign(declared, expressions);
  const supplied = suppliedOf(config);
  if (isSeed && stored.supplied && !supplied)
    throw usageError(`${place} needs the columns of its ${stored.supplied.section} section. Copy that section here.`);
  const computed = computedNames({ declared, supplied });
  if (!input.positive) {
    declared.positive = previous.positive;
    declared.negative = previous.negative;
  }
  const isRenamed = !isSeed && isLabelRenamed(stored, declared.label, computed);
  const formerLabels = isRenamed ? namesAfterRenaming(previous, declared.label as string) : previous.formerLabels;
  if (formerLabels) declared.formerLabels = formerLabels;
  const label = isRenamed ? previous.label : declared.label;
  const names = [
    ...withDecisions(stored, decisions).columns.map(({ name }) => name),
    ...(stored.laterColumns ?? []),
    ...(input.columns ?? []),
    ...computed,
  ];
  const misspelt = refusalOfNames(declared, names, { accepted: previous });
  if (misspelt) throw usageError(misspelt);
  const fixed = fixedSettings(stored, config);
  const labels: typeof fixed = [
    ['input.label', previous.label && foldName(previous.label), previous.label && label && foldName(label)],
    ['input.positive', previous.positive, declared.positive],
  ];
  for (const [setting, was, is] of isSeed ? fixed : [...fixed, ...labels]) {
    if (isDeepStrictEqual(was, is)) continue;
    const storedValue = JSON.stringify(was) ?? 'none';
    const alternative = setting.startsWith('input')
      ? 'or keep the weights: "freshet export" them, and start a new state folder with model.from'
      : 'or start a new model, in an empty state folder and without model.from';
    throw usageError(
      `${setting} is ${JSON.stringify(is)}, but ${place} was learned with ${storedValue}. Set it back, ${alternative}.`,
    );
  }
  const spec: ModelSpec = {
    ...(modelDefinitionOf(stored.type).updateSpec?.(stored, model) ?? stored),
    declared: withReservedIgnored({ ...stored, declared }, config),
    supplied,
    columns: listedAnew({ ...stored, declared, supplied }),
    bias: model.bias ?? stored.bias,
    limits: input.limits,
  };
  const isNewBaseline = spec.declared.baseline !== previous.baseline;
  const unusable = isNewBaseline && refusalOfBaseline(spec, { names, isStrict: false, mayGrow: true, declared });
  if (unusable) throw usageError(unusable);
  const leak = refusalOfLabelReaders(spec);
  if (leak) throw usageError(leak);
  return { spec, changes: changesBetween(withDecisions(stored, decisions), spec) };
}
