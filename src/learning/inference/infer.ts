import { usageError } from '../../base/errors.js';
import { envelopeKeptBySettings } from '../../records/envelopes/kept.js';
import { revealingColumnsWarning } from '../../records/expressions/label-inputs.js';
import { withoutTrailer } from '../../records/expressions/supplied.js';
import { labelOfSum } from '../../records/external-labels.js';
import type { DecimalMark } from '../../records/features/amounts.js';
import { foldName } from '../../records/features/column-names.js';
import { declaredRole } from '../../records/features/columns.js';
import { ENCODING_VERSION } from '../../records/features/hash.js';
import { inClassOrder, MAX_CLASSES } from '../../records/features/labels.js';
import { outermostOf, TOP_LEVEL_MAP_KEYS } from '../../records/features/later-columns.js';
import { MissingValues } from '../../records/features/missing.js';
import { RawRecord } from '../../records/features/raw-record.js';
import { type Decoders, Parser, type Records } from '../../records/parser.js';
import { RecordReader } from '../../records/record-reader.js';
import { Rejection } from '../../records/rejection.js';
import {
  type InferredColumn,
  isDelimitedFormat,
  isSparseFormat,
  type Layout,
  type ModelSpec,
} from '../../records/spec.js';
import { HEAD_WIDTH } from '../key-layout.js';
import { chosenLoss } from '../losses.js';
import { scoreWith } from '../model-batch.js';
import type { Inference } from '../model-type.js';
import { createBatch, defaultModelType, modelDefinitionOf } from '../model-type.js';
import type { LearningConfig } from '../settings.js';
import { refusalOfDecimals } from './base64-decimals.js';
import { computedSampleOf, type InferColumns } from './computed-sample.js';
import { dataWarnings, refusalOfLabels, TRUSTED_VALUES } from './data-warnings.js';
import {
  declare,
  defaultLabel,
  externalLabelColumn,
  type RawRow,
  refusalOfNames,
  unmatchedNames,
  usualLabel,
} from './declarations.js';
import { withExpressions } from './expression-checks.js';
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
  const { names } = readAsText({ ...sample, layout: { ...sample.layout, format: 'json' } }, limits, {
    keptEnvelope: 'all',
  });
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

export function inferColumns(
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

export function columnInference(config: LearningConfig, layout: Layout, isPartial: boolean): InferColumns {
  const reservedNames = reservedColumns(config, layout).map(foldName);
  return (rows, names) =>
    inferColumns(rows, names, new MissingValues(config.input.missing), reservedNames, isPartial, layout.decimal);
}

export interface InferenceOptions {
  /** Whether the sample is short because a live source had no more records yet. */
  isPartial?: boolean;
  isOfFiles?: boolean;
  /** The labels of the whole source, if they are known. */
  allClasses?: string[];
  /** Set if the records are only shown, and not learned. */
  mayLackLabel?: boolean;
  /** The spec of `model.leaves`. */
  leaves?: ModelSpec;
  /** They scale the target in place of the records' own labels. */
  typicalLabels?: number[];
}

/** Infers a model's spec from the first records: the label, the kind of each column, and the scaling of the target. */
export function inferSpec(
  sample: Records,
  config: LearningConfig,
  decoders: Decoders,
  { isPartial = false, isOfFiles = false, allClasses, leaves, mayLackLabel, typicalLabels }: InferenceOptions,
): Inference {
  const { input, model } = config;
  const modelType = modelDefinitionOf(model.type);
  const externalLabels = externalLabelsOf(config);
  const layout = withoutTrailer(sample.layout);
  const textDecoders = { ...decoders, keptEnvelope: envelopeKeptBySettings(input, reservedColumns(config, layout)) };
  const text = readAsText(sample, input.limits, textDecoders);
  const infer = columnInference(config, layout, isPartial);
  const computed = computedSampleOf(sample, text, config, textDecoders, infer);
  const { rows, names } = computed ?? text;
  if (modelType.inferSpec)
    return withExpressions(modelType.inferSpec(sample, names, config, decoders), computed, sample, textDecoders);
  const isUnreadable = rows.length === 0 && !layout.columns;
  const findLabel = (): string | undefined => {
    if (externalLabels || mayLackLabel) return externalLabelColumn(layout, names);
    // Records that the filter drops may be events of another kind, which have no label.
    if (computed?.passed === 0 && !layout.columns) return usualLabel(names);
    return defaultLabel(layout, names, rows, input.positive);
  };
  const declared = declare(input, layout, input.label || isUnreadable ? undefined : findLabel());
  const expectedInRecords = externalLabels || mayLackLabel ? { ...declared, label: undefined } : declared;
  const unmatched = isUnreadable ? [] : unmatchedNames(expectedInRecords, names);
  if (unmatched.length > 0 && isDelimitedFormat(layout.format)) throw usageError(unmatched.join('\n'));
  const columns = computed?.columns ?? infer(rows, names);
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
    ...(computed?.supplied && { supplied: computed.supplied }),
    limits: input.limits,
  };
  spec.columns = withOwnEffects(spec, rows);
  externalLabels?.checkSpec(spec, layout.format === 'ratings' ? 'a model of ratings' : 'the new model');
  const rawFields = layout.format === 'module' && rawFieldsOf(sample, input.limits);
  if (rawFields) spec.rawFields = rawFields;
  const parser = new Parser(spec, 'learn', decoders);
  const { rejected, filtered } = parser.parse(sample);
  const labels = [...parser.encoder.rows.labels.subarray(0, parser.encoder.rows.count)].filter(
    (label) => !Number.isNaN(label),
  );
  const typicalRows = typicalLabels?.map((label) => ({ label: labelOfSum(label, spec.loss), weight: 1, offset: 0 }));
  if (spec.normalize)
    spec.target = inferTarget(spec.loss, typicalRows ?? labelledRowsOf(parser.encoder.rows), spec.bias);
  spec.rowNorm = rowNorm(spec, parser);
  const warnings = [...unmatched, ...dataWarnings(spec, rows, labels), ...leafWarnings(spec)];
  if (computed) warnings.push(...revealingColumnsWarning({ ...spec, declared }));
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
  const inference = {
    spec: modelType.completeSpec?.(typed, config, parser.encoder.rows) ?? typed,
    usable: labels.length,
    firstRejected: rejected[0],
    unread: { rejected: rejected.length, filtered: filtered.length },
    rows,
    warnings,
    refusal: refusal ?? refusalOfDecimals(spec, rows),
  };
  return withExpressions(inference, computed, sample, textDecoders);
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
