import { quote, usageError } from '../../../base/errors.js';
import { suggest } from '../../../base/suggest.js';
import { declare } from '../../../learning/inference/declarations.js';
import type { Inference } from '../../../learning/model-type.js';
import { foldName } from '../../../records/features/column-names.js';
import { FIRST_ENCODING_VERSION } from '../../../records/features/hash.js';
import { RATING_COLUMN_NAMES, RATING_COLUMN_PREFIXES } from '../../../records/formats/ratings.js';
import type { Decoders, Records } from '../../../records/parser.js';
import { isSparseFormat, type Layout, type ModelSpec } from '../../../records/spec.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { RatingReader } from './rating-reader.js';

const ROLES = ['user', 'item', 'rating'] as const;
const SETTINGS = ['ratings.user', 'ratings.item', 'input.label'];

/** Finds the user, item and rating columns: from the settings, else by their names, else by their order in a narrow table. */
function chooseColumns(given: (string | undefined)[], names: string[], layout: Layout): string[] {
  const chosen = given.map((name, role) => {
    if (name === undefined) return undefined;
    const found = names.find((column) => foldName(column) === foldName(name)) ?? layout.columns?.[Number(name) - 1];
    // The reader of the `ratings` format has already renamed the columns.
    if (!found && layout.format === 'ratings' && RATING_COLUMN_PREFIXES[role].test(name)) return ROLES[role];
    if (found) return found;
    throw usageError(`${SETTINGS[role]}: the data has no column ${quote(name)}. ${suggest(name, names)}`);
  });
  const free = (): string[] => names.filter((name) => !chosen.includes(name));
  for (const [role, name] of ROLES.entries())
    chosen[role] ??= free().find((column) => RATING_COLUMN_NAMES[name].test(column));
  for (const role of ROLES.keys()) {
    const alike = free().filter((name) => RATING_COLUMN_PREFIXES[role].test(name));
    if (alike.length === 1) chosen[role] ??= alike[0];
  }
  const isShortTable = layout.columns && names.length <= 4;
  for (const [role, name] of ROLES.entries()) {
    chosen[role] ??= isShortTable ? free().find((column) => !/time|date/i.test(column)) : undefined;
    if (!chosen[role])
      throw usageError(`No column is clearly the ${name}. Set ${SETTINGS[role]}. ${suggest(name, names)}`);
  }
  if (new Set(chosen).size < 3) throw usageError(`${SETTINGS.join(', ')} must name three different columns.`);
  return chosen as string[];
}

/** Infers the spec of a ratings model. Its two categorical columns are the user and the item. */
export function inferRatings(sample: Records, names: string[], config: PipelineConfig, decoders: Decoders): Inference {
  const { input, model } = config;
  const { layout } = sample;
  if (isSparseFormat(layout.format))
    throw usageError(
      `nomad reads a user, an item and a rating, and this is ${layout.format} text. Give a table or JSON.`,
    );
  const settings = config.ratings;
  const given = [settings?.user, settings?.item, input.label];
  const [user, item, label] =
    names.length > 0 ? chooseColumns(given, names, layout) : ROLES.map((name, role) => given[role] ?? name);
  const spec: ModelSpec = {
    encoding: FIRST_ENCODING_VERSION,
    type: 'nomad',
    loss: 'squared',
    layout,
    limits: input.limits,
    bias: model.bias ?? true,
    normalize: model.normalize ?? true,
    target: { center: 0, scale: 1 },
    rowNorm: 1,
    columns: names.map((name) => ({ name })),
    declared: {
      ...declare(input, layout, label),
      label,
      categorical: [user, item],
      ignore: ['*'],
      numeric: [],
      text: [],
      time: [],
    },
  };
  let usable = 0;
  const { rejected } = new RatingReader(spec, 'learn', decoders).read(sample, () => usable++);
  return { spec, usable, firstRejected: rejected[0], warnings: [] };
}
