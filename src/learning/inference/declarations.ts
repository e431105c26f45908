import { quote, usageError } from '../../base/errors.js';
import { nearestTo, suggest } from '../../base/suggest.js';
import { columnAt, foldName, KIND_LISTS, listedColumns, matches } from '../../records/features/columns.js';
import { labelIdentity } from '../../records/features/labels.js';
import { LABEL_NAMES } from '../../records/formats/detect.js';
import { ROW_NAMES } from '../../records/formats/dialect.js';
import type { InputConfig } from '../../records/settings.js';
import { type Declarations, isDelimitedFormat, isSparseFormat, type Layout } from '../../records/spec.js';
import type { RawRow } from './suspicions.js';

const usualLabel = (names: string[]): string | undefined =>
  LABEL_NAMES.flatMap((usual) => names.filter((name) => foldName(name) === usual))[0];

/**
 * The label of data whose user named none: a column with a usual name, or the first of a table without a header; or
 * failing those, the only one that holds a value of `input.positive`.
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

/** The column that labelled files have for a model whose own examples have none. It is never a feature. */
export function joinedLabel(layout: Layout, names: string[]): string | undefined {
  return isSparseFormat(layout.format) ? undefined : (usualLabel(names) ?? LABEL_NAMES[0]);
}

/** The user's choices, with positions turned into the names that they have in `layout`. */
export function declare(input: InputConfig, layout: Layout, label: string | undefined): Declarations {
  const { columns = [], format } = layout;
  const named = (chosen: string): string => columnAt(layout, chosen);
  const unused = format === 'ratings' ? ['*'] : columns.filter((name) => name === ROW_NAMES);
  const usual = (names: string[], given: string[]): string[] => [...new Set([...names, ...given.map(named)])];
  return {
    label: input.label ? named(input.label) : label,
    positive: input.positive,
    negative: input.negative,
    weight: input.weight && named(input.weight),
    id: input.id && named(input.id),
    ignore: usual(unused, input.ignore),
    categorical: usual(format === 'ratings' ? ['user', 'item'] : format === 'criteo' ? ['C*'] : [], input.categorical),
    numeric: input.numeric.map(named),
    text: input.text.map(named),
    time: input.time.map(named),
    crosses: input.crosses.map((cross) => cross.map(named)),
    missing: input.missing,
    dayFirst: input.dayFirst,
  };
}

interface Unmatched {
  setting: string;
  pattern: string;
}

function unmatched(declared: Declarations, names: string[]): Unmatched[] {
  const chosen: [setting: string, patterns: (string | undefined)[]][] = [
    ['label', [declared.label]],
    ['weight', [declared.weight]],
    ['id', [declared.id]],
    ...KIND_LISTS.map(([list]): [string, string[]] => [list, declared[list]]),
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

const noColumn = ({ setting, pattern }: Unmatched): string =>
  `input.${setting}: the data has no column ${quote(pattern)}.`;

/** A sentence for each name that the user gave and that fits no column. */
export function unmatchedNames(declared: Declarations, names: string[]): string[] {
  return unmatched(declared, names).map((one) => `${noColumn(one)} ${suggest(one.pattern, names)}`);
}

/** The text that another was probably meant to be. Texts that differ only in their digits are of a series. */
export function meantBy(written: string, choices: string[]): string | undefined {
  const lettersOf = (text: string): string => foldName(text).replace(/\d+/g, '');
  const others = choices.filter((choice) => lettersOf(choice) !== lettersOf(written));
  const nested = others.find((choice) => foldName(choice).endsWith(`.${foldName(written)}`));
  // Any two short names are a letter apart.
  return nested ?? (written.length > 2 ? nearestTo(written, others) : undefined);
}

/**
 * Why a run must not start with names that fit no column: a misspelt `ignore` leaks, and a misspelt weight or cross gives
 * another model. Records may gain a column later, so a name is refused only if it is nearly that of an undeclared column,
 * or if `areFinal`. Names that `accepted` has as well are not judged again.
 */
export function refusalOfNames(
  declared: Declarations,
  names: string[],
  { areFinal = false, accepted }: { areFinal?: boolean; accepted?: Declarations },
): string | undefined {
  const known = new Set(accepted && unmatched(accepted, names).map(noColumn));
  const listed = new Set(listedColumns(declared).map(foldName));
  const undeclared = names.filter((name) => !listed.has(foldName(name)));
  for (const one of unmatched(declared, names)) {
    const { setting, pattern } = one;
    if (setting === 'label' || pattern.includes('*') || known.has(noColumn(one))) continue;
    const meant = meantBy(pattern, setting === 'crosses' ? names : undeclared);
    // With no column that it could mean, a name to leave out does no harm.
    if (meant === undefined && (!areFinal || setting === 'ignore' || setting === 'id')) continue;
    const hint = meant === undefined ? suggest(pattern, names) : `Did you mean ${quote(meant)}?`;
    const takesPatterns = setting !== 'weight' && setting !== 'id';
    return `${noColumn(one)} ${hint}${takesPatterns ? ` If it comes later, write ${quote(`${pattern}*`)}.` : ''}`;
  }
  return undefined;
}
