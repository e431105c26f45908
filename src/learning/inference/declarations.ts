import { quote, usageError } from '../../base/errors.js';
import { nearestTo, suggest } from '../../base/suggest.js';
import { requireColumns } from '../../records/expressions/definitions.js';
import { foldName, matches } from '../../records/features/column-names.js';
import { columnAt, KIND_LISTS, listedColumns } from '../../records/features/columns.js';
import { labelIdentity } from '../../records/features/labels.js';
import { LABEL_NAMES } from '../../records/formats/detect.js';
import { ROW_NAMES } from '../../records/formats/dialect.js';
import type { InputConfig } from '../../records/settings.js';
import { type Declarations, isDelimitedFormat, isSparseFormat, type Layout } from '../../records/spec.js';

/** A record as text: the values of each column, by the column's name. */
export type RawRow = Map<string, string[]>;

/** The columns that a format makes categorical without any setting. */
const IMPLIED_CATEGORIES: Partial<Record<Layout['format'], string[]>> = { ratings: ['user', 'item'], criteo: ['C*'] };

export const usualLabel = (names: string[]): string | undefined =>
  LABEL_NAMES.flatMap((usual) => names.filter((name) => foldName(name) === usual))[0];

/**
 * Chooses the label column when the user has named none. In order, it tries a column with a usual name, the only column
 * that holds a value of `input.positive`, and the first column of a table without a header.
 */
export function defaultLabel(
  layout: Layout,
  names: string[],
  rows: RawRow[],
  positive: string[] | undefined,
): string | undefined {
  if (isSparseFormat(layout.format)) return undefined;
  if (layout.format === 'ratings') return 'rating';
  const usual = usualLabel(names);
  if (usual) return usual;
  const wanted = new Set(positive?.map(labelIdentity));
  const holds = (name: string): boolean => rows.some((row) => wanted.has(labelIdentity(row.get(name)?.[0] ?? '')));
  const holders = positive ? names.filter(holds) : [];
  if (holders.length === 1) return holders[0];
  const isHeaderless = isDelimitedFormat(layout.format) && names.every((name, index) => name === String(index + 1));
  if (isHeaderless && (!positive || holders.includes('1'))) return '1';
  throw usageError(
    `No label column is named, and none has a usual name. Set --label or input.label. ${suggest('label', names)}`,
  );
}

/**
 * Returns the label column of a model with external labels. Labelled files have this column, and it is never a feature.
 */
export function externalLabelColumn(layout: Layout, names: string[]): string | undefined {
  return isSparseFormat(layout.format) ? undefined : (usualLabel(names) ?? LABEL_NAMES[0]);
}

/** Ratings have no feature but the user and the item, apart from any derived columns. */
function unusedRatings({ derive }: InputConfig, columns: string[]): string[] {
  return derive?.length ? columns.filter((name) => !['user', 'item', 'rating'].includes(name)) : ['*'];
}

/** Collects the user's column settings, with column positions replaced by their names in `layout`. */
export function declare(input: InputConfig, layout: Layout, label: string | undefined): Declarations {
  requireColumns(input, layout);
  const { columns = [], format } = layout;
  const named = (chosen: string): string => columnAt(layout, chosen);
  const unused = format === 'ratings' ? unusedRatings(input, columns) : columns.filter((name) => name === ROW_NAMES);
  const withImplied = (implied: string[], given: string[]): string[] => [...new Set([...implied, ...given.map(named)])];
  return {
    label: input.label ? named(input.label) : label,
    positive: input.positive,
    negative: input.negative,
    weight: input.weight && named(input.weight),
    id: input.id && named(input.id),
    only: input.only?.length ? input.only.map(named) : undefined,
    ignore: withImplied(unused, input.ignore),
    categorical: withImplied(IMPLIED_CATEGORIES[format] ?? [], input.categorical),
    numeric: input.numeric.map(named),
    text: input.text.map(named),
    time: input.time.map(named),
    crosses: input.crosses.map((cross) => cross.map(named)),
    missing: input.missing,
    dayFirst: input.dayFirst,
    filter: input.filter,
    derive: input.derive,
    knownBefore: input.knownBefore?.map(named),
  };
}

interface UnmatchedName {
  setting: string;
  pattern: string;
}

function findUnmatched(declared: Declarations, names: string[]): UnmatchedName[] {
  const chosen: [setting: string, patterns: (string | undefined)[]][] = [
    ['label', [declared.label]],
    ['weight', [declared.weight]],
    ['id', [declared.id]],
    ...KIND_LISTS.map(([list]): [string, string[]] => [list, declared[list]]),
    ['only', declared.only ?? []],
    ['crosses', declared.crosses.flat()],
  ];
  const folded = names.map(foldName);
  return chosen.flatMap(([setting, patterns]) =>
    patterns
      .filter((pattern) => pattern !== undefined)
      .filter((pattern) => !folded.some((name) => matches(foldName(pattern), name)))
      .map((pattern) => ({ setting, pattern })),
  );
}

const noColumnMessage = ({ setting, pattern }: UnmatchedName): string =>
  `input.${setting}: the data has no column ${quote(pattern)}.`;

/** Returns a message for each column name in the settings that matches no column. */
export function unmatchedNames(declared: Declarations, names: string[]): string[] {
  return findUnmatched(declared, names).map((entry) => `${noColumnMessage(entry)} ${suggest(entry.pattern, names)}`);
}

/**
 * Returns the choice that `written` is probably a misspelling of. Names that differ only in digits, like f1 and f2, do
 * not count.
 */
export function likelyIntended(written: string, choices: string[]): string | undefined {
  const lettersOf = (text: string): string => foldName(text).replace(/\d+/g, '');
  const others = choices.filter((choice) => lettersOf(choice) !== lettersOf(written));
  const nested = others.find((choice) => foldName(choice).endsWith(`.${foldName(written)}`));
  // Very short names all resemble each other.
  return nested ?? (written.length > 2 ? nearestTo(written, others) : undefined);
}

/**
 * Returns an error message if a run must not start because a name matches no column. A misspelt `ignore` leaks a
 * column, and a misspelt weight or cross trains a different model. Records may gain a column later, so a name is
 * refused only if it resembles an undeclared column, or if the columns `areFinal`. Names that are also in `accepted`
 * are not checked again.
 */
export function refusalOfNames(
  declared: Declarations,
  names: string[],
  { areFinal = false, accepted }: { areFinal?: boolean; accepted?: Declarations },
): string | undefined {
  const known = new Set(accepted && findUnmatched(accepted, names).map(noColumnMessage));
  const listed = new Set(listedColumns(declared).map(foldName));
  const undeclared = names.filter((name) => !listed.has(foldName(name)));
  const unmatched = findUnmatched(declared, names);
  const leavesNoColumn = unmatched.filter(({ setting }) => setting === 'only').length === declared.only?.length;
  for (const entry of unmatched) {
    const { setting, pattern } = entry;
    if (setting === 'label' || pattern.includes('*') || known.has(noColumnMessage(entry))) continue;
    const meant = likelyIntended(pattern, setting === 'crosses' || setting === 'only' ? names : undeclared);
    // An unmatched `ignore` or `id` that resembles no column does no harm.
    const mustMatch = areFinal || (setting === 'only' && leavesNoColumn);
    if (meant === undefined && (!mustMatch || setting === 'ignore' || setting === 'id')) continue;
    const hint = meant === undefined ? suggest(pattern, names) : `Did you mean ${quote(meant)}?`;
    const message = `${noColumnMessage(entry)} ${hint}`;
    if (setting === 'weight' || setting === 'id') return message;
    const wildcard = quote(`${pattern}*`);
    return `${message} If it comes later, write ${wildcard}.`;
  }
  return undefined;
}
