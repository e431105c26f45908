import type { PipelineConfig } from '../config/schema.js';
import { quote, usageError } from '../errors.js';
import { declaredRole, foldName } from '../features/columns.js';
import { ENCODING_VERSION } from '../features/hash.js';
import { inferColumn, robustScaling } from '../features/infer-column.js';
import { MissingValues } from '../features/missing.js';
import { RawRecord } from '../features/raw-record.js';
import { Rejection } from '../features/rejection.js';
import { type InferredColumn, isDelimitedFormat, isSparseFormat, type ModelSpec } from '../features/spec.js';
import { LinearBatch, WIRE_WIDTH } from '../models/linear.js';
import { declare, defaultLabel, unmatchedNames } from './declarations.js';
import { type Decoders, Parser, RecordReader, type Records, type Rejected } from './parser.js';

/** Inference reads this many records, or as many as fit in this many bytes. */
export const SAMPLE_RECORDS = 1000;
export const SAMPLE_BYTES = 4 << 20;
const MAX_INFERRED_COLUMNS = 20_000;
/** With fewer values than this from a live source, digits may yet turn out to be codes. */
const TRUSTED_VALUES = 20;

export interface Inference {
  spec: ModelSpec;
  /** Labelled rows that the spec reads from the sample. */
  usable: number;
  firstRejected: Rejected | undefined;
  warnings: string[];
}

type RawRow = Map<string, string[]>;

function readRaw(sample: Records, config: PipelineConfig, decoders: Decoders): { rows: RawRow[]; names: string[] } {
  const raw = new RawRecord();
  const reader = new RecordReader(raw, config.input.limits, decoders);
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

/** The mean squared length of the sample's rows as the learner will see them, to three digits. */
function rowNorm(spec: ModelSpec, { encoder: { rows } }: Parser): number {
  if (rows.count === 0) return 20;
  if (!spec.normalize) return Math.max(1, rows.size / rows.count);
  new LinearBatch(spec, rows).score((keys) => new Float32Array((keys.length / 2) * WIRE_WIDTH));
  let sum = 0;
  for (let feature = 0; feature < rows.size; feature++) sum += rows.values[feature] ** 2;
  return Math.max(1, Number((sum / rows.count).toPrecision(3)));
}

/** Columns that would make the model useless, or too good to be true. */
function suspicions(spec: ModelSpec, rows: RawRow[]): string[] {
  if (rows.length < TRUSTED_VALUES) return [];
  const valuesOf = (name: string): string[] => rows.map((row) => row.get(name)?.join() ?? '');
  const labelName = spec.columns.find(({ name }) => declaredRole(spec.declared, name) === 'label')?.name;
  const labels = valuesOf(labelName ?? '');
  const varies = new Set(labels).size > 1;
  return spec.columns.slice(0, 1000).flatMap(({ name, kind }) => {
    const role = declaredRole(spec.declared, name) ?? kind;
    if (role !== 'category' && role !== 'number' && role !== 'time') return [];
    const values = valuesOf(name);
    const distinct = new Set(values).size;
    const labelOf = new Map(values.map((value, row) => [value, labels[row]]));
    const predictsLabel =
      distinct <= new Set(labels).size &&
      distinct <= rows.length / 4 &&
      values.every((value, row) => labelOf.get(value) === labels[row]);
    const isPresenceOfLabel =
      new Set(labels).size === 2 &&
      values.includes('') &&
      values.every((value, row) => (value === '') === (labels[row] === labelOf.get('')));
    if (varies && (predictsLabel || isPresenceOfLabel || values.every((value, row) => value === labels[row]))) {
      return [
        `column ${quote(name)} looks like a copy of the label. If it is not known at prediction time, list it in input.ignore.`,
      ];
    }
    const counts =
      role === 'number' &&
      values.every((value, row) => /^\d+$/.test(value) && (row === 0 || Number(value) > Number(values[row - 1])));
    const isId = distinct === rows.length && (role === 'category' || counts);
    return isId
      ? [
          `column ${quote(name)} looks like a row id, which teaches nothing and uses memory. Name it in input.id or input.ignore.`,
        ]
      : [];
  });
}

/** Builds a model's spec from the first records. `isPartial` says that the source had no more to give just yet. */
export function inferSpec(sample: Records, config: PipelineConfig, decoders: Decoders, isPartial: boolean): Inference {
  const { input, model } = config;
  const { layout } = sample;
  const { rows, names } = readRaw(sample, config, decoders);
  const isUnreadable = rows.length === 0 && !layout.columns;
  const declared = declare(input, layout, input.label || isUnreadable ? undefined : defaultLabel(layout, names));
  const unmatched = isUnreadable ? [] : unmatchedNames(declared, names);
  if (unmatched.length > 0 && isDelimitedFormat(layout.format)) throw usageError(unmatched.join('\n'));
  const missing = new MissingValues(input.missing);
  const byName = new Map(names.map((name) => [foldName(name), { name, values: [] as string[], multiValued: false }]));
  for (const [name, values] of rows.flatMap((row) => [...row])) {
    const column = byName.get(foldName(name));
    if (!column) continue;
    column.multiValued ||= values.length > 1;
    for (const value of values) if (!missing.has(value)) column.values.push(value);
  }
  const columns = [...byName.values()].map(({ name, values, multiValued }): InferredColumn => {
    const column = inferColumn(name, values, multiValued);
    return isPartial && column.kind === 'number' && values.length < TRUSTED_VALUES ? { name } : column;
  });
  const spec: ModelSpec = {
    encoding: ENCODING_VERSION,
    type: model.type,
    loss: model.loss ?? (layout.format === 'ratings' && !input.positive ? 'squared' : 'logistic'),
    bias: model.bias ?? true,
    normalize: model.normalize ?? true,
    target: { center: 0, scale: 1 },
    rowNorm: 1,
    layout,
    columns,
    declared,
    limits: input.limits,
  };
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
  const warnings = [...unmatched, ...(isSparseFormat(layout.format) ? [] : suspicions(spec, rows))];
  return { spec, usable: labels.length, firstRejected: rejected[0], warnings };
}

/** Lists a spec's columns by role, for logs and summaries. */
export function describeColumns({ columns, declared, layout }: ModelSpec): Map<string, string[]> {
  const byRole = new Map<string, string[]>();
  for (const { name, kind } of columns) {
    const role = declaredRole(declared, name) ?? (isSparseFormat(layout.format) ? 'namespace' : (kind ?? 'by value'));
    if (!byRole.has(role)) byRole.set(role, []);
    byRole.get(role)?.push(name || '(unnamed)');
  }
  return byRole;
}
