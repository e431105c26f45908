import { TRUSTED_VALUES } from '../../learning/inference/data-warnings.js';
import type { RawRow } from '../../learning/inference/declarations.js';
import { type Inference, modelDefinitionOf } from '../../learning/model-type.js';
import { foldName } from '../../records/features/column-names.js';
import { declaredRole, givesFeatures } from '../../records/features/columns.js';
import { LaterColumns } from '../../records/features/later-columns.js';
import { defaultMissingTokens, MissingValues } from '../../records/features/missing.js';
import { type ColumnReview, isSparseFormat, type ModelSpec } from '../../records/spec.js';

/* Finds the columns that the first records cannot decide. */

/** Models of earlier encodings have learned their late columns by value, and go on doing so. */
const FIRST_REVIEWED_ENCODING = 3;
/** A column is late if this many records come before its first value. */
const LATE_AFTER = 100;
/** In a sample that was cut short, a column with fewer values than this is inferred again later. */
const ENOUGH_IN_SHORT_SAMPLE = 100;

/** LIBSVM text has no columns, and a model type with its own reader of examples infers none. */
export function reviewsColumns({ encoding, layout, type }: ModelSpec): boolean {
  return encoding >= FIRST_REVIEWED_ENCODING && layout.format !== 'libsvm' && !modelDefinitionOf(type).exampleReader;
}

interface Presence {
  /** The number of rows before the column's first value. */
  first: number;
  values: number;
}

function presenceIn(rows: RawRow[], spec: ModelSpec): Map<string, Presence> {
  const { columns, declared } = spec;
  const missing = new MissingValues(declared.missing ?? defaultMissingTokens(spec));
  const byName = new Map(columns.map(({ name }) => [name, { first: Infinity, values: 0 }]));
  const byFoldedName = new Map([...byName].map(([name, presence]) => [foldName(name), presence]));
  for (const [index, row] of rows.entries()) {
    for (const [name, cells] of row) {
      const presence = byName.get(name) ?? byFoldedName.get(foldName(name));
      if (!presence || cells.every((text) => missing.has(text))) continue;
      presence.first = Math.min(presence.first, index);
      presence.values++;
    }
  }
  return byName;
}

function reviewFor({ first, values }: Presence, rows: number, isShort: boolean): ColumnReview | undefined {
  if (rows > 0 && first >= LATE_AFTER) return { state: 'waiting', values, isLate: true };
  const isRare = rows >= LATE_AFTER && values < TRUSTED_VALUES;
  const isUncertain = rows === 0 || isRare || (isShort && values < ENOUGH_IN_SHORT_SAMPLE);
  return isUncertain ? { state: 'provisional', values, isLate: false } : undefined;
}

/** Returns the spec with those columns put under review. `isPartial` says that a live source had no more records yet. */
export function withReviews({ spec, rows = [], unread }: Inference, isPartial: boolean): ModelSpec {
  if (!reviewsColumns(spec) || isSparseFormat(spec.layout.format)) return spec;
  const presence = presenceIn(rows, spec);
  const isShort = isPartial || (unread !== undefined && unread.filtered > rows.length);
  const reviewed = new LaterColumns();
  const columns = spec.columns.map((column) => {
    const role = declaredRole(spec.declared, column.name) ?? 'auto';
    // A column that the settings ignore may be wanted later.
    if (column.computed || column.kind === 'ignored' || (role !== 'ignored' && !givesFeatures(role))) return column;
    const review = reviewFor(presence.get(column.name) as Presence, rows.length, isShort);
    return review && reviewed.add(column.name) ? { ...column, review } : column;
  });
  return { ...spec, columns };
}
