import { modelDefinitionOf } from '../../../learning/model-type.js';
import { ColumnCatalog, declaredRole, foldName, matches } from '../../../records/features/columns.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { FileOptions } from '../../../records/stream/file-set.js';

/** Whether a column must be read. It takes the column's dotted name, in which `*` stands for any keys. */
export type IsNeeded = (name: string) => boolean;

const EVERY_COLUMN: IsNeeded = () => true;
/** The settings that take columns away from a model. */
const SELECTIONS = ['ignore', 'only'];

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

/**
 * Decides which columns of a file are read. A column is left unread only if the model ignores it and no other setting
 * names it. Every text in the settings and the spec is searched, so that a setting which reads a column, such as a key,
 * a time or an expression, needs no entry here. A chance match costs only speed.
 */
export function neededColumns(
  spec: ModelSpec | undefined,
  { input, settings }: Pick<FileOptions, 'input' | 'settings'>,
): IsNeeded {
  if (!spec || !settings) return EVERY_COLUMN;
  // The user's module, and a model type with its own inference, may read any column without naming it.
  if (input.module || modelDefinitionOf(spec.type).inferSpec) return EVERY_COLUMN;
  const otherSettings = [...entriesIn({ ...settings, input: undefined, source: { ...settings.source, files: [] } })];
  // Another model on the same records, such as a challenger, has a selection of its own.
  if (otherSettings.some(([key, value]) => SELECTIONS.includes(key) && value !== undefined)) return EVERY_COLUMN;

  // The parts that are left out list columns without using them.
  const { columns, laterColumns, layout, feed, leaves, declared, ...restOfSpec } = spec;
  const uses = [restOfSpec, { ...declared, ignore: [] }, { ...input, ignore: [], columns: [] }];
  const values = [...otherSettings, ...entriesIn(uses)].map(([, value]) => value);
  const texts = [...new Set(values.filter((value) => typeof value === 'string').map(foldName))];
  const catalog = new ColumnCatalog(spec);
  const isNeededForLeaves = leaves && neededColumns(leaves, { input, settings });
  return (name) =>
    declaredRole(declared, name) !== 'ignored' ||
    // A column that the model has never seen is reported, even if `*` ignores it.
    catalog.column(name, false).isNew ||
    texts.some((text) => mayReferTo(text, foldName(name))) ||
    isNeededForLeaves?.(name) === true;
}
