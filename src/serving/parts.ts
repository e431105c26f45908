import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Parser, Records } from '../formats/parser.js';
import type { Contribution, Scores } from './predictor.js';
import { lateRefusal } from './refusal.js';

/* What the scorers of all models share. */

/** An explanation sums the smaller contributions past this many. */
const MAX_CONTRIBUTIONS = 1000;

/**
 * Parses as many records as fit, has `scorePart` score them, and reads each row's result with what that gives. Other
 * work gets a turn between parts, and after each `rowsToATurn` rows.
 */
export async function scoreInParts<Result>(
  parser: Parser,
  records: Records,
  deadline: number | undefined,
  scorePart: (missingShards: Set<number>) => Promise<(row: number) => Result> | ((row: number) => Result),
  rowsToATurn = Infinity,
): Promise<Scores<Result>> {
  const { rows, catalog } = parser.encoder;
  const results = new Array<Result | undefined>(records.count);
  const [ids, missing] = [new Map<number, string>(), new Set<number>()];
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
    filtered = filtered.concat(parsed.filtered);
    first = parsed.next;
  }
  return { results, ids, rejected, filtered, newColumns: catalog.takeNewColumns(), missingShards: [...missing] };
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
