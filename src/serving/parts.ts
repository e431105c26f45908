import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Novelty } from '../records/features/encoder.js';
import type { Decoders, Parser, Records } from '../records/parser.js';
import type { ModelSpec } from '../records/spec.js';
import { fieldsOf, knownFieldsOf } from './known-fields.js';
import type { Contribution, Scores } from './predictor.js';
import { lateRefusal } from './refusal.js';

/* What the scorers of all models share. */

/** An explanation sums the smaller contributions past this many. */
const MAX_CONTRIBUTIONS = 1000;

/** How one version of a model reads records. */
export interface Reading {
  parser: Parser;
  spec: ModelSpec;
  decoders: Decoders;
  /** Whether the model makes use of this feature of the parser's rows, once they are scored. */
  uses(feature: number): boolean;
}

/**
 * The fields of a row that the model does not know. A spec's list of later columns is bounded, and older files have none,
 * so a column is also known if the model has learned one of the features that it gives here.
 */
function unknownIn({ values }: Novelty, { spec, uses }: Reading): string[] {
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

function hasKnownField(novelty: Novelty, unknown: string[], records: Records, reading: Reading): boolean {
  const { parser, spec, decoders } = reading;
  // Leaves are features of every row, whatever it holds.
  if (novelty.hasOthers && !spec.leaves) return true;
  const unknownNames = new Set(unknown);
  if (novelty.values.some(({ column, start, end }) => end > start && !unknownNames.has(column.name))) return true;
  // A known field may be there without a value, which only a second reading shows.
  const fields = fieldsOf(records, parser.encoder.rows.records[novelty.row], spec, decoders);
  return knownFieldsOf(spec).recognises(fields);
}

/**
 * Parses as many records as fit, has `scorePart` score them, and reads each row's result with what that gives. Other
 * work gets a turn between parts, and after each `rowsToATurn` rows.
 */
export async function scoreInParts<Result>(
  reading: Reading,
  records: Records,
  deadline: number | undefined,
  scorePart: (missingShards: Set<number>) => Promise<(row: number) => Result> | ((row: number) => Result),
  rowsToATurn = Infinity,
): Promise<Scores<Result>> {
  const { parser, spec } = reading;
  const { rows } = parser.encoder;
  const unknownFields = new Map<number, string[]>();
  const results = new Array<Result | undefined>(records.count);
  const ids = new Map<number, string>();
  const missing = new Set<number>();
  let { rejected, filtered }: Pick<Scores<Result>, 'rejected' | 'filtered'> = { rejected: [], filtered: [] };
  const pause = async (): Promise<void> => {
    await nextTurn();
    if (performance.now() > (deadline ?? Infinity)) throw lateRefusal();
  };
  for (let first = 0; first < records.count; ) {
    if (first > 0) await pause();
    const parsed = parser.parse(records, first);
    const read = await scorePart(missing);
    for (let row = 0, sincePause = 0; row < rows.count; row++) {
      if (sincePause++ === rowsToATurn) {
        await pause();
        sincePause = 1;
      }
      results[rows.records[row]] = read(row);
    }
    for (const [row, id] of rows.ids) ids.set(rows.records[row], id);
    rejected = rejected.concat(parsed.rejected);
    for (const novelty of parser.encoder.novelties) {
      // Rows that did not fit are read again with the next part.
      const unknown = novelty.row < rows.count ? unknownIn(novelty, reading) : [];
      if (unknown.length === 0) continue;
      const record = rows.records[novelty.row];
      unknownFields.set(record, unknown);
      if (hasKnownField(novelty, unknown, records, reading)) continue;
      results[record] = undefined;
      rejected.push({ record, reason: 'malformed', message: knownFieldsOf(spec).complaintAbout(unknown) });
    }
    filtered = filtered.concat(parsed.filtered);
    first = parsed.next;
  }
  return { results, ids, rejected, filtered, unknownFields, missingShards: [...missing] };
}

export const wholeContribution = (feature: string, sum: number): Contribution => ({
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
  return rest.length > 0 ? [...all, wholeContribution(`(${rest.length} others)`, sumOf(rest))] : all;
}
