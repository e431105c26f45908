import { modelDefinitionOf } from '../../../learning/model-type.js';
import { foldName, matches } from '../../../records/features/column-names.js';
import { ColumnCatalog, declaredRole } from '../../../records/features/columns.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { FileOptions } from '../../../records/stream/file-set.js';

/**
 * What a run needs of a column. With `exact`, something may read the value itself. A kind means that only features of
 * that kind are made of it, so that it may be spelt in whichever way is quickest to parse.
 */
export type ColumnUse = 'none' | 'category' | 'number' | 'time' | 'exact';

/** It takes a column's dotted name, in which `*` stands for any keys. */
export type UseOf = (name: string) => ColumnUse;

/** The settings that take columns away from a model. */
const SELECTIONS = ['ignore', 'only'];
/** The settings of `input` that name columns only to make features of them. */
const FEATURE_LISTS = ['only', 'categorical', 'numeric', 'text', 'time', 'crosses'];
/** If inference has noted one of these about a column, the spelling of its values may matter. */
const SPELLING_NOTES = ['decimal', 'timeDigits', 'review'];

/** Yields every key and value at any depth of some settings. */
function* entriesIn(settings: unknown): Iterable<[key: string, value: unknown]> {
  if (typeof settings !== 'object' || settings === null || ArrayBuffer.isView(settings)) return;
  for (const entry of Object.entries(settings)) {
    yield entry;
    yield* entriesIn(entry[1]);
  }
}

function containsWord(text: string, word: string): boolean {
  const isInWord = (index: number): boolean => /\w/.test(text.charAt(index));
  for (let at = text.indexOf(word); at >= 0 && at < text.length; at = text.indexOf(word, at + 1))
    if (!isInWord(at - 1) && !isInWord(at + word.length)) return true;
  return false;
}

/** Whether a setting's text may refer to a column: by its name, by a pattern, or inside an expression. */
function mayReferTo(text: string, name: string): boolean {
  const [outermost] = name.split('.');
  if (containsWord(text, outermost)) return true;
  if (!text.includes('*')) return false;
  // The keys of a map are not known beforehand, so only the start of a pattern can rule them out.
  return name.includes('*') ? name.startsWith(text.split('*')[0]) : matches(text, name);
}

function textsIn(settings: unknown): string[] {
  const values = [...entriesIn(settings)].map(([, value]) => value);
  return [...new Set(values.filter((value) => typeof value === 'string').map(foldName))];
}

function without(settings: object, keys: string[]): object {
  return Object.fromEntries(Object.entries(settings).filter(([key]) => !keys.includes(key)));
}

/**
 * Decides what is read of each column. A column is left unread only if the model ignores it and nothing else names it.
 * Every text in the settings and the spec is searched, so that a setting which reads a column, such as a key, a time or
 * an expression, needs no entry here. A chance match costs only speed.
 */
export function columnUses(spec: ModelSpec | undefined, options: Pick<FileOptions, 'input' | 'settings'>): UseOf {
  const { input, settings } = options;
  // The user's module, and a model type with its own inference, may read any column without naming it.
  if (!spec || !settings || input.module || modelDefinitionOf(spec.type).inferSpec) return () => 'exact';
  const otherSettings = { ...without(settings, ['input']), source: without(settings.source, ['files']) };
  // Another model on the same records, such as a challenger, has a selection of its own.
  if ([...entriesIn(otherSettings)].some(([key, value]) => SELECTIONS.includes(key) && value)) return () => 'exact';

  const { declared } = spec;
  const namingTexts = textsIn([
    otherSettings,
    without(input, ['ignore', 'columns', ...FEATURE_LISTS]),
    without(declared, ['ignore', ...FEATURE_LISTS]),
    without(spec, ['declared', 'columns', 'laterColumns', 'layout', 'feed', 'leaves']),
  ]);
  const featureTexts = textsIn(without(declared, ['ignore']));
  const inferredColumns = new Map(spec.columns.map((column) => [foldName(column.name), column]));
  const catalog = new ColumnCatalog(spec);
  const useForLeaves = spec.leaves && columnUses(spec.leaves, options);

  return (name) => {
    const folded = foldName(name);
    const isAmong = (texts: string[]): boolean => texts.some((text) => mayReferTo(text, folded));
    if (isAmong(namingTexts) || (useForLeaves && useForLeaves(name) !== 'none')) return 'exact';
    const { role, isNew } = catalog.column(name, false);
    // A column that the model has never seen is reported, even if `*` ignores it. A feature may be one key of a map.
    if (isNew || (name.includes('*') && isAmong(featureTexts))) return 'exact';
    if (declaredRole(declared, name) === 'ignored') return 'none';
    const inferred = inferredColumns.get(folded);
    const isPlain = inferred !== undefined && !SPELLING_NOTES.some((note) => note in inferred);
    return isPlain && (role === 'category' || role === 'number' || role === 'time') ? role : 'exact';
  };
}
