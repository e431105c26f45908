import { usageError } from '../../base/errors.js';
import type { DecimalMark } from '../../records/features/amounts.js';
import { declaredRole, foldName } from '../../records/features/columns.js';
import { ENCODING_VERSION } from '../../records/features/hash.js';
import { inClassOrder, MAX_CLASSES } from '../../records/features/labels.js';
import { outermostOf, TOP_LEVEL_MAP_KEYS } from '../../records/features/later-columns.js';
import { MissingValues } from '../../records/features/missing.js';
import { RawRecord } from '../../records/features/raw-record.js';
import { type Decoders, Parser, RecordReader, type Records } from '../../records/parser.js';
import { Rejection } from '../../records/rejection.js';
import { type InferredColumn, isDelimitedFormat, isSparseFormat, type ModelSpec } from '../../records/spec.js';
import { HEAD_WIDTH } from '../key-layout.js';
import { chosenLoss } from '../losses.js';
import { scoreWith } from '../model-batch.js';
import type { Inference } from '../model-type.js';
import { createBatch, defaultModelType, modelDefinitionOf } from '../model-type.js';
import type { LearningConfig } from '../settings.js';
import { dataWarnings, refusalOfLabels, TRUSTED_VALUES } from './data-warnings.js';
import {
  declare,
  defaultLabel,
  externalLabelColumn,
  type RawRow,
  refusalOfNames,
  unmatchedNames,
} from './declarations.js';
import { externalLabelsOf, reservedColumns, withReservedIgnored } from './external-labels.js';
import { inferColumnOfRecords } from './infer-column.js';
import { inferTarget, labelledRowsOf } from './infer-target.js';
import { leafWarnings, refusalOfLeaves } from './leaves.js';
import { refusalOfUnreadLabels } from './misread-labels.js';
import { withOwnEffects } from './own-effects.js';

const MAX_INFERRED_COLUMNS = 20_000;

/** Reads the sample as text, without encoding it. Records that cannot be read are skipped. */
export function readAsText(
  sample: Records,
  limits: ModelSpec['limits'],
  decoders: Decoders,
): { rows: RawRow[]; names: string[] } {
  const raw = new RawRecord();
  const reader = new RecordReader(raw, limits, decoders);
  const names = new Set(sample.layout.columns);
  const rows: RawRow[] = [];
  reader.open(sample);
  // Sparse formats have only the names of their namespaces to offer, and a few records show those.
  const count = isSparseFormat(sample.layout.format) ? Math.min(sample.count, 100) : sample.count;
  for (let record = 0; record < count; record++) {
    try {
      raw.begin();
      if (reader.read(record) !== 'row') continue;
      rows.push(raw.cells);
      for (const name of [...raw.cells.keys(), ...raw.namespaces.keys()])
        if (names.size < MAX_INFERRED_COLUMNS) names.add(name);
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
    }
  }
  return { rows, names: [...names] };
}

/** Returns the top-level keys of the records that are JSON objects before a user's module decodes them, if any are. */
function rawFieldsOf(sample: Records, limits: ModelSpec['limits']): string[] | undefined {
  const { names } = readAsText({ ...sample, layout: { format: 'json' } }, limits, {});
  const keys = new Set(names.map((name) => outermostOf(name) || name));
  return keys.size > 0 ? [...keys].slice(0, TOP_LEVEL_MAP_KEYS) : undefined;
}

/** Returns the mean squared length of the sample's rows after scaling, to three digits. Default rates depend on it. */
function rowNorm(spec: ModelSpec, { encoder: { rows } }: Parser): number {
  if (rows.count === 0) return 20;
  if (!spec.normalize) return Math.max(1, rows.size / rows.count);
  // Scoring with an empty model scales the rows' values in place.
  scoreWith(
    createBatch({ ...spec, loss: 'logistic' }, rows),
    (keys) => new Float32Array((keys.length / 2) * HEAD_WIDTH),
  );
  let sum = 0;
  for (let feature = 0; feature < rows.size; feature++) sum += rows.values[feature] ** 2;
  return Math.max(1, Number((sum / rows.count).toPrecision(3)));
}

function sortedClasses(found: string[]): string[] {
  if (found.length > MAX_CLASSES)
    throw usageError(`The label has over ${MAX_CLASSES} values. Check --label, or use --loss squared for amounts.`);
  return inClassOrder(found);
}

function inferColumns(
  rows: RawRow[],
  names: string[],
  missing: MissingValues,
  reservedNames: string[],
  isPartial: boolean,
  tableMark?: DecimalMark,
): InferredColumn[] {
  const byName = new Map(names.map((name) => [foldName(name), { name, records: [] as string[][] }]));
  const bySpelling = new Map(names.map((name) => [name, byName.get(foldName(name))]));
  for (const row of rows)
    for (const [name, values] of row) (bySpelling.get(name) ?? byName.get(foldName(name)))?.records.push(values);
  return [...byName.values()].map(({ name, records }): InferredColumn => {
    if (reservedNames.includes(foldName(name))) return { name, kind: 'ignored' };
    const column = inferColumnOfRecords(name, records, missing, tableMark);
    if (!isPartial || column.kind !== 'number' || column.positions || column.decimal) return column;
    return records.flat().filter((text) => !missing.has(text)).length < TRUSTED_VALUES ? { name } : column;
  });
}

export interface InferenceOptions {
  /** Whether the sample is short because a live source had no more records yet. */
  isPartial?: boolean;
  isOfFiles?: boolean;
  /** The labels of the whole source, if they are known. */
  allClasses?: string[];
  /** The spec of `model.leaves`. */
  leaves?: ModelSpec;
}

/** Infers a model's spec from the first records: the label, the kind of each column, and the scaling of the target. */
export function inferSpec(
  sample: Records,
  config: LearningConfig,
  decoders: Decoders,
  { isPartial = false, isOfFiles = false, allClasses, leaves }: InferenceOptions,
): Inference {
  const { input, model } = config;
  const modelType = modelDefinitionOf(model.type);
  const externalLabels = externalLabelsOf(config);
  const { layout } = sample;
  const { rows, names } = readAsText(sample, input.limits, decoders);
  if (modelType.inferSpec) return modelType.inferSpec(sample, names, config, decoders);
  const isUnreadable = rows.length === 0 && !layout.columns;
  const findLabel = () =>
    externalLabels ? externalLabelColumn(layout, names) : defaultLabel(layout, names, rows, input.positive);
  const declared = declare(input, layout, input.label || isUnreadable ? undefined : findLabel());
  const expectedInRecords = externalLabels ? { ...declared, label: undefined } : declared;
  const unmatched = isUnreadable ? [] : unmatchedNames(expectedInRecords, names);
  const reservedNames = reservedColumns(config, layout).map(foldName);
  if (unmatched.length > 0 && isDelimitedFormat(layout.format)) throw usageError(unmatched.join('\n'));
  const columns = inferColumns(rows, names, new MissingValues(input.missing), reservedNames, isPartial, layout.decimal);
  const spec: ModelSpec = {
    encoding: ENCODING_VERSION,
    decoding: 2,
    ...(leaves && { leaves }),
    type: defaultModelType(),
    loss: chosenLoss(model, layout.format === 'ratings' && !input.positive ? 'squared' : 'logistic'),
    ...(model.classes && { classes: model.classes }),
    bias: model.bias ?? true,
    normalize: model.normalize ?? true,
    target: { center: 0, scale: 1 },
    rowNorm: 1,
    layout,
    columns,
    declared: withReservedIgnored({ declared, columns, layout }, config),
    limits: input.limits,
  };
  spec.columns = withOwnEffects(spec, rows);
  externalLabels?.checkSpec(spec, 'a model of ratings');
  const rawFields = layout.format === 'module' && rawFieldsOf(sample, input.limits);
  if (rawFields) spec.rawFields = rawFields;
  const parser = new Parser(spec, 'learn', decoders);
  const { rejected } = parser.parse(sample);
  const labels = [...parser.encoder.rows.labels.subarray(0, parser.encoder.rows.count)].filter(
    (label) => !Number.isNaN(label),
  );
  if (spec.normalize) spec.target = inferTarget(spec.loss, labelledRowsOf(parser.encoder.rows), spec.bias);
  spec.rowNorm = rowNorm(spec, parser);
  const warnings = [...unmatched, ...dataWarnings(spec, rows, labels), ...leafWarnings(spec)];
  // The first records of a file show all of its columns. Those of a topic may be too few to do so.
  const areFinal = isOfFiles && !isPartial && !isSparseFormat(layout.format);
  const refusal = isUnreadable
    ? undefined
    : (refusalOfNames(declared, names, { areFinal }) ??
      refusalOfUnreadLabels(spec, sample, decoders, rejected, labels) ??
      refusalOfLabels(spec, rows, labels) ??
      refusalOfLeaves(spec));
  if (spec.loss === 'softmax') spec.classes ??= sortedClasses(allClasses ?? parser.encoder.labels.found);
  const typed = { ...spec, type: model.type };
  return {
    spec: modelType.completeSpec?.(typed, config, parser.encoder.rows) ?? typed,
    usable: labels.length,
    firstRejected: rejected[0],
    warnings,
    refusal,
  };
}

/** Lists a spec's columns by role, for logs and summaries. */
export function describeColumns({ columns, declared, layout }: ModelSpec): Map<string, string[]> {
  const byRole = new Map<string, string[]>();
  for (const { name, kind, positions } of columns) {
    const single =
      declaredRole(declared, name) ??
      (isSparseFormat(layout.format) && kind !== 'ignored' ? 'namespace' : (kind ?? 'by value'));
    const role = single === 'number' && positions ? 'vector' : single;
    if (!byRole.has(role)) byRole.set(role, []);
    byRole.get(role)?.push(name || '(unnamed)');
  }
  return byRole;
}
