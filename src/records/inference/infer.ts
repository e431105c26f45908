import { usageError } from '../../base/errors.js';
import { checkJoinedLoss, joinColumns, withoutJoinColumns } from '../../extensions/label-join/joined-spec.js';
import { HEAD_WIDTH } from '../../learning/key-layout.js';
import { scoreWith } from '../../learning/model-batch.js';
import { withModel } from '../../learning/model-spec.js';
import { leafWarnings, refusalOfLeaves } from '../../models/gbdt/forest/leaves.js';
import { LinearBatch } from '../../models/linear/batch.js';
import { inferRatings } from '../../models/nomad/input/infer-ratings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { declaredRole, foldName } from '../features/columns.js';
import { ENCODING_VERSION, TREELESS_ENCODING } from '../features/hash.js';
import { inClassOrder, MAX_CLASSES } from '../features/labels.js';
import { outermostOf, TOP_LEVEL_MAP_KEYS } from '../features/later-columns.js';
import { MissingValues } from '../features/missing.js';
import { RawRecord } from '../features/raw-record.js';
import { type Decoders, Parser, RecordReader, type Records, type Rejected } from '../parser.js';
import { Rejection } from '../rejection.js';
import { type InferredColumn, isDelimitedFormat, isSparseFormat, type ModelSpec } from '../spec.js';
import { declare, defaultLabel, joinedLabel, refusalOfNames, unmatchedNames } from './declarations.js';
import { inferColumn, robustScaling } from './infer-column.js';
import { type RawRow, refusalOfLabels, suspicions, TRUSTED_VALUES } from './suspicions.js';

/** Inference reads this many records, or as many as fit in this many bytes. */
export const SAMPLE_RECORDS = 1000;
export const SAMPLE_BYTES = 4 << 20;
const MAX_INFERRED_COLUMNS = 20_000;

export interface Inference {
  spec: ModelSpec;
  /** Labelled rows that the spec reads from the sample. */
  usable: number;
  firstRejected: Rejected | undefined;
  warnings: string[];
  /** Why a new model must not start on these records with these settings. */
  refusal?: string;
}

/** The first records as names and text. */
export function readRaw(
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

/** The top-level keys of those records that are JSON objects before a module decodes them; undefined if none is. */
function rawFieldsOf(sample: Records, limits: ModelSpec['limits']): string[] | undefined {
  const { names } = readRaw({ ...sample, layout: { format: 'json' } }, limits, {});
  const keys = new Set(names.map((name) => outermostOf(name) || name));
  return keys.size > 0 ? [...keys].slice(0, TOP_LEVEL_MAP_KEYS) : undefined;
}

/** The mean squared length of the sample's rows as the learner will see them, to three digits. */
function rowNorm(spec: ModelSpec, { encoder: { rows } }: Parser): number {
  if (rows.count === 0) return 20;
  if (!spec.normalize) return Math.max(1, rows.size / rows.count);
  scoreWith(new LinearBatch(spec, rows), (keys) => new Float32Array((keys.length / 2) * HEAD_WIDTH));
  let sum = 0;
  for (let feature = 0; feature < rows.size; feature++) sum += rows.values[feature] ** 2;
  return Math.max(1, Number((sum / rows.count).toPrecision(3)));
}

function sortedClasses(found: string[]): string[] {
  if (found.length > MAX_CLASSES)
    throw usageError(`The label has over ${MAX_CLASSES} values. Check --label, or use --loss squared for amounts.`);
  return inClassOrder(found);
}

/**
 * Builds a model's spec from the first records. `isPartial` says that the source had no more to give just yet, and
 * `allClasses` are the labels of all of it, where those are known.
 */
export function inferSpec(
  sample: Records,
  config: PipelineConfig,
  decoders: Decoders,
  isPartial: boolean,
  allClasses?: string[],
  leaves?: ModelSpec,
): Inference {
  const { input, model, outcomes } = config;
  const { layout } = sample;
  const { rows, names } = readRaw(sample, input.limits, decoders);
  if (model.type === 'nomad') return inferRatings(sample, names, config, decoders);
  const isUnreadable = rows.length === 0 && !layout.columns;
  const findLabel = () => (outcomes ? joinedLabel(layout, names) : defaultLabel(layout, names, rows, input.positive));
  const declared = declare(input, layout, input.label || isUnreadable ? undefined : findLabel());
  const unmatched = isUnreadable ? [] : unmatchedNames(outcomes ? { ...declared, label: undefined } : declared, names);
  const stampNames = joinColumns(config, layout).map(foldName);
  if (unmatched.length > 0 && isDelimitedFormat(layout.format)) throw usageError(unmatched.join('\n'));
  const missing = new MissingValues(input.missing);
  const byName = new Map(names.map((name) => [foldName(name), { name, values: [] as string[], multiValued: false }]));
  const bySpelling = new Map(names.map((name) => [name, byName.get(foldName(name))]));
  for (const row of rows)
    row.forEach((values, name) => {
      const column = bySpelling.get(name) ?? byName.get(foldName(name));
      if (!column) return;
      column.multiValued ||= values.length > 1;
      for (const value of values) if (!missing.has(value)) column.values.push(value);
    });
  const columns = [...byName.values()].map(({ name, values, multiValued }): InferredColumn => {
    if (stampNames.includes(foldName(name))) return { name, kind: 'ignored' };
    const column = inferColumn(name, values, multiValued);
    return isPartial && column.kind === 'number' && values.length < TRUSTED_VALUES ? { name } : column;
  });
  const spec: ModelSpec = {
    encoding: leaves ? ENCODING_VERSION : TREELESS_ENCODING,
    decoding: 2,
    ...(leaves && { leaves }),
    type: 'linear',
    loss: model.loss ?? (layout.format === 'ratings' && !input.positive ? 'squared' : 'logistic'),
    ...(model.classes && { classes: model.classes }),
    bias: model.bias ?? true,
    normalize: model.normalize ?? true,
    target: { center: 0, scale: 1 },
    rowNorm: 1,
    layout,
    columns,
    declared: withoutJoinColumns({ declared, columns, layout }, config),
    limits: input.limits,
  };
  checkJoinedLoss(spec, config, 'a model of ratings');
  const rawFields = layout.format === 'module' && rawFieldsOf(sample, input.limits);
  if (rawFields) spec.rawFields = rawFields;
  const parser = new Parser(spec, 'learn', decoders);
  const { rejected } = parser.parse(sample);
  const labels = [...parser.encoder.rows.labels.subarray(0, parser.encoder.rows.count)].filter(
    (label) => !Number.isNaN(label),
  );
  if (spec.loss === 'squared' && spec.normalize && labels.length > 0) {
    const { center, scale } = robustScaling(labels);
    spec.target = spec.bias
      ? { center, scale: scale || Math.abs(center) || 1 }
      : { center: 0, scale: Math.hypot(center, scale) || 1 };
  }
  spec.rowNorm = rowNorm(spec, parser);
  const warnings = [...unmatched, ...suspicions(spec, rows, labels), ...leafWarnings(spec)];
  // The first records of a file stand for it better than those of a topic, which may be a handful.
  const areFinal = config.source.files !== undefined && !isPartial && !isSparseFormat(layout.format);
  const refusal = isUnreadable
    ? undefined
    : (refusalOfNames(declared, names, { areFinal }) ?? refusalOfLabels(spec, rows, labels) ?? refusalOfLeaves(spec));
  if (spec.loss === 'softmax') spec.classes ??= sortedClasses(allClasses ?? parser.encoder.labels.found);
  return {
    spec: withModel(spec, config, parser.encoder.rows),
    usable: labels.length,
    firstRejected: rejected[0],
    warnings,
    refusal,
  };
}

/** Lists a spec's columns by role, for logs and summaries. */
export function describeColumns({ columns, declared, layout }: ModelSpec): Map<string, string[]> {
  const byRole = new Map<string, string[]>();
  for (const { name, kind } of columns) {
    const role =
      declaredRole(declared, name) ??
      (isSparseFormat(layout.format) && kind !== 'ignored' ? 'namespace' : (kind ?? 'by value'));
    if (!byRole.has(role)) byRole.set(role, []);
    byRole.get(role)?.push(name || '(unnamed)');
  }
  return byRole;
}
