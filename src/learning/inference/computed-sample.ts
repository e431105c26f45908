import { quote } from '../../base/errors.js';
import { cellText } from '../../records/expressions/cells.js';
import {
  type Definition,
  Definitions,
  type ExpressionSpec,
  hasExpressions,
  rawColumnsRead,
} from '../../records/expressions/definitions.js';
import { type DerivingPurpose, DerivingSink } from '../../records/expressions/deriving-sink.js';
import { columnExpression } from '../../records/expressions/syntax.js';
import type { Present, Value } from '../../records/expressions/value.js';
import { foldName } from '../../records/features/column-names.js';
import type { Column } from '../../records/features/columns.js';
import { RawRecord } from '../../records/features/raw-record.js';
import type { Decoders, Records } from '../../records/parser.js';
import { RecordReader } from '../../records/record-reader.js';
import { Rejection } from '../../records/rejection.js';
import type { InferredColumn, ModelSpec } from '../../records/spec.js';
import type { LearningConfig } from '../settings.js';
import { suppliedOf, withComputed } from './computed-columns.js';
import { TRUSTED_VALUES } from './data-warnings.js';
import { declare, type RawRow } from './declarations.js';

/*
 * Infers the columns of records that have a filter or computed columns. Expressions read each cell as its column's
 * kind, so the raw columns are inferred first, from the records that pass the filter, and then the computed ones.
 */

export interface SampleText {
  rows: RawRow[];
  names: string[];
}

export type InferColumns = (rows: RawRow[], names: string[]) => InferredColumn[];

/** The rows are those that pass the filter, or all rows if none does. They include the computed columns. */
export interface ComputedSample extends SampleText {
  columns: InferredColumn[];
  supplied: ModelSpec['supplied'];
  passed: number;
  warnings: string[];
}

interface Evaluated {
  rows: RawRow[];
  /** The computed columns that held text. */
  textual: Set<Definition>;
  /** The number of records for which the filter was missing. */
  undecided: number;
}

/** Keeps the raw cells. The computed values are taken from the expressions, which still know their types. */
class RawCells extends RawRecord {
  constructor(private readonly definitions: Definitions) {
    super();
  }

  override column(name: string): Column {
    const column = super.column(name);
    if (this.definitions.named(name)) column.role = 'ignored';
    return column;
  }
}

function singleValues(value: Value): Present[] {
  if (Array.isArray(value)) return value.flatMap(singleValues);
  return value === null || value instanceof Map ? [] : [value];
}

function evaluate(
  sample: Records,
  spec: ExpressionSpec & Pick<ModelSpec, 'limits'>,
  decoders: Decoders,
  purpose: DerivingPurpose,
  definitions: Definitions,
): Evaluated {
  const raw = new RawCells(definitions);
  const expressions = definitions.all.map(({ name }) => columnExpression(name));
  const sink = new DerivingSink(raw, spec, purpose, { expressions });
  const reader = new RecordReader(sink, spec.limits, decoders);
  const evaluated: Evaluated = { rows: [], textual: new Set(), undecided: 0 };
  reader.open(sample);
  for (let record = 0; record < sample.count; record++) {
    try {
      raw.begin();
      if (reader.read(record) !== 'row') continue;
    } catch (error) {
      if (error instanceof Rejection) continue;
      throw error;
    }
    for (const [index, definition] of definitions.all.entries()) {
      const { failure, value } = sink.results[index];
      const values = failure ? [] : singleValues(value);
      if (values.some((one) => typeof one === 'string')) evaluated.textual.add(definition);
      const texts = values.map((one) => cellText(one, definition.setting));
      if (texts.length > 0) raw.cells.set(definition.name, texts);
    }
    evaluated.rows.push(raw.cells);
  }
  evaluated.undecided = sink.undecided;
  return evaluated;
}

/** If few records pass the filter, the others show a column's scale, provided that they agree about its kind. */
function inferPassing(passing: RawRow[], all: RawRow[], names: string[], infer: InferColumns): InferredColumn[] {
  const columns = infer(passing, names);
  if (passing.length >= TRUSTED_VALUES) return columns;
  return infer(all, names).map((wide, index) =>
    (columns[index].kind ?? wide.kind) === wide.kind ? wide : columns[index],
  );
}

/** A field that only the dropped records have is no column of the model. */
function namesInUse({ names }: SampleText, passing: RawRow[], { layout }: Records, spec: ExpressionSpec): string[] {
  if (layout.columns || passing.length === 0) return names;
  const spellings = new Set([...passing.flatMap((row) => [...row.keys()]), ...rawColumnsRead(spec)]);
  const used = new Set([...spellings].map(foldName));
  return names.filter((name) => used.has(foldName(name)));
}

/** Text stays a category even if it spells a number, so `string(x)` chooses the kind. */
function withKnownKind(column: InferredColumn, definition: Definition, isTextual: boolean): InferredColumn {
  if (column.kind === 'ignored') return column;
  if (definition.kind === 'number')
    return { name: column.name, kind: 'number', scaling: column.scaling, isQuantity: true };
  const isCategory = definition.kind === 'category' || (isTextual && column.kind === 'number');
  return isCategory && column.kind !== 'category' ? { name: column.name, kind: 'category' } : column;
}

/** Returns a column that the filter reads and no record has. Text without its quotes reads as such a column. */
function absentFromFilter(
  { declared }: ExpressionSpec,
  { names }: SampleText,
  definitions: Definitions,
): string | undefined {
  const { raw } = definitions.dependenciesOf(declared.filter, 'input.filter', definitions.seenByFilter);
  const present = new Set(names.map(foldName));
  return [...raw.values()].find((name) => !present.has(foldName(name)));
}

function warningsOf(
  { rows, undecided }: Evaluated,
  text: SampleText,
  spec: ExpressionSpec,
  definitions: Definitions,
): string[] {
  const warnings: string[] = [];
  const total = text.rows.length;
  const absent = undecided > 0 && rows.length === 0 ? absentFromFilter(spec, text, definitions) : undefined;
  if (absent !== undefined)
    warnings.push(
      `input.filter drops all of the first ${total} records, which have no column ${quote(absent)}. If that is text, put it in quotes. Otherwise give a default with coalesce().`,
    );
  else if (undecided > 0)
    warnings.push(
      `input.filter lacks a value in ${undecided} of the first ${total} records, and drops them. To keep them, give a default with coalesce().`,
    );
  else if (rows.length === 0 && total > 0) warnings.push(`input.filter drops all of the first ${total} records.`);
  const isAlwaysMissing = ({ name, expression }: Definition): boolean =>
    expression !== undefined && rows.length >= TRUSTED_VALUES && !rows.some((row) => row.has(name));
  for (const { name } of definitions.all.filter(isAlwaysMissing))
    warnings.push(
      `column ${quote(name)} has no value in the first records. Look at its inputs with "freshet features".`,
    );
  return warnings;
}

/** `text` is the sample without any expression applied. If `spec.columns` has raw columns, they are not inferred again. */
export function computeSample(
  sample: Records,
  text: SampleText,
  spec: ExpressionSpec & Pick<ModelSpec, 'limits'>,
  decoders: Decoders,
  infer: InferColumns,
): ComputedSample {
  const definitions = new Definitions(spec);
  const read = (columns: InferredColumn[], purpose: DerivingPurpose): Evaluated =>
    evaluate(sample, { ...spec, columns }, decoders, purpose, definitions);
  let raw = spec.columns.length > 0 ? spec.columns : infer(text.rows, text.names);
  if (spec.columns.length === 0 && spec.declared.filter !== undefined) {
    const { rows } = read(raw, 'learn');
    const names = namesInUse(text, rows, sample, spec).filter((name) => !definitions.named(name));
    raw = [...inferPassing(rows, text.rows, names, infer), ...raw.filter(({ name }) => definitions.named(name))];
  }
  const passing = read(raw, 'learn');
  const all = passing.rows.length < TRUSTED_VALUES ? read(raw, 'predict') : passing;
  const names = definitions.all.map(({ name }) => name);
  const inferred = inferPassing(passing.rows, all.rows, names, infer);
  const inferredOf = (definition: Definition): InferredColumn =>
    withKnownKind(inferred[definition.position], definition, all.textual.has(definition));
  return {
    rows: passing.rows.length > 0 ? passing.rows : all.rows,
    names: [...text.names.filter((name) => !definitions.named(name)), ...names],
    columns: withComputed(raw, definitions, inferredOf),
    supplied: spec.supplied,
    passed: passing.rows.length,
    warnings: warningsOf(passing, text, spec, definitions),
  };
}

/** Applies the expressions of the settings to a sample. Returns undefined if there are none. */
export function computedSampleOf(
  sample: Records,
  text: SampleText,
  config: LearningConfig,
  decoders: Decoders,
  infer: InferColumns,
): ComputedSample | undefined {
  const { input } = config;
  const declared = declare(input, sample.layout, undefined);
  const spec = { declared, supplied: suppliedOf(config), columns: [], limits: input.limits };
  return hasExpressions(spec) ? computeSample(sample, text, spec, decoders, infer) : undefined;
}
