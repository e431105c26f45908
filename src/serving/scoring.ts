import { setImmediate as nextTurn } from 'node:timers/promises';
import type { RowWithNewColumns } from '../records/features/encoder.js';
import type { Decoders, Parser, Records, Rejected } from '../records/parser.js';
import type { ModelSpec } from '../records/spec.js';
import { fieldsOf, knownFieldsOf } from './known-fields.js';
import type { Contribution, Scores } from './predictor.js';
import { lateRefusal } from './refusal.js';

/* What the scorers of all models share. */

/** An explanation lists this many contributions, and sums the smaller ones into one. */
const MAX_CONTRIBUTIONS = 1000;

/** What scoring needs from one version of a model. */
export interface ScoringContext {
  parser: Parser;
  spec: ModelSpec;
  decoders: Decoders;
  /** Whether the model uses the feature at this index of the parser's rows. Valid once the rows are scored. */
  uses(feature: number): boolean;
}

/**
 * Returns the fields of a row that the model does not know. `spec.laterColumns` is bounded, and absent from older files,
 * so a column also counts as known if the model has learned one of its features in this row.
 */
function unknownFieldsIn({ values }: RowWithNewColumns, { spec, uses }: ScoringContext): string[] {
  const known = knownFieldsOf(spec);
  const unknown = new Set<string>();
  const used = new Set<string>();
  for (const { column, start, end } of values) {
    if (known.knows(column.name)) continue;
    unknown.add(column.name);
    for (let feature = start; feature < end; feature++) if (uses(feature)) used.add(column.name);
  }
  return [...unknown].filter((name) => !used.has(name));
}

function hasKnownField(
  novelty: RowWithNewColumns,
  unknown: string[],
  records: Records,
  context: ScoringContext,
): boolean {
  const { parser, spec, decoders } = context;
  // Leaves and computed columns can give features to any row, so having some then proves nothing.
  if (novelty.hasOthers && !spec.leaves && !spec.declared.derive?.length && !spec.supplied) return true;
  const unknownNames = new Set(unknown);
  if (novelty.values.some(({ column, start, end }) => end > start && !unknownNames.has(column.name))) return true;
  // A known field may be there without a value, which only a second parse shows.
  const fields = fieldsOf(records, parser.encoder.rows.records[novelty.row], spec, decoders);
  return knownFieldsOf(spec).recognises(fields);
}

/**
 * Scores records in parts that fit the parser's buffers. `scorePart` scores the parsed rows, and returns a function that
 * reads one row's result. Other work on the thread gets a turn between parts, and after every `rowsPerTurn` rows.
 */
export async function scoreInParts<Result>(
  context: ScoringContext,
  records: Records,
  deadline: number | undefined,
  scorePart: (missingShards: Set<number>) => Promise<(row: number) => Result> | ((row: number) => Result),
  rowsPerTurn = Infinity,
): Promise<Scores<Result>> {
  const { parser, spec } = context;
  const { rows } = parser.encoder;
  const unknownFields = new Map<number, string[]>();
  const results = new Array<Result | undefined>(records.count);
  const ids = new Map<number, string>();
  const missing = new Set<number>();
  let rejected: Rejected[] = [];
  let filtered: number[] = [];
  const pause = async (): Promise<void> => {
    await nextTurn();
    if (performance.now() > (deadline ?? Infinity)) throw lateRefusal();
  };
  for (let first = 0; first < records.count; ) {
    if (first > 0) await pause();
    const parsed = parser.parse(records, first);
    const read = await scorePart(missing);
    for (let row = 0, sincePause = 0; row < rows.count; row++) {
      if (sincePause++ === rowsPerTurn) {
        await pause();
        sincePause = 1;
      }
      results[rows.records[row]] = read(row);
    }
    for (const [row, id] of rows.ids) ids.set(rows.records[row], id);
    rejected = rejected.concat(parsed.rejected);
    for (const novelty of parser.encoder.rowsWithNewColumns) {
      // Rows that did not fit are read again with the next part.
      const unknown = novelty.row < rows.count ? unknownFieldsIn(novelty, context) : [];
      if (unknown.length === 0) continue;
      const record = rows.records[novelty.row];
      unknownFields.set(record, unknown);
      if (hasKnownField(novelty, unknown, records, context)) continue;
      results[record] = undefined;
      rejected.push({ record, reason: 'malformed', message: knownFieldsOf(spec).rejectionMessage(unknown) });
    }
    filtered = filtered.concat(parsed.filtered);
    first = parsed.next;
  }
  return { results, ids, rejected, filtered, unknownFields, missingShards: [...missing] };
}

/** Stands for a part of the margin that belongs to no single feature. */
export const lumpedContribution = (feature: string, sum: number): Contribution => ({
  feature,
  value: 1,
  weight: sum,
  contribution: sum,
});

export const sumOf = (list: Contribution[]): number =>
  list.reduce((total, { contribution }) => total + contribution, 0);

export function largestFirst(all: Contribution[]): Contribution[] {
  all.sort((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution));
  const rest = all.splice(MAX_CONTRIBUTIONS);
  return rest.length > 0 ? [...all, lumpedContribution(`(${rest.length} others)`, sumOf(rest))] : all;
}
