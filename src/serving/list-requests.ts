import { quote } from '../base/errors.js';
import { isString, itemsOf, membersOf, stringOf } from './json-spans.js';
import type { Predictor } from './predictor.js';
import type { ItemSelection, ListMethod, Recommender } from './recommender.js';
import { Refusal } from './refusal.js';

export const MAX_LIST_LENGTH = 1000;
export const DEFAULT_LIST_LENGTH = 10;

const SUBJECTS = { recommend: 'user', similar: 'item' } as const;

const invalid = (field: string, problem: string): Refusal =>
  new Refusal('invalid', `${field}: ${problem}.`, undefined, field);

/** A number is kept as it is written, so that an id beyond 2^53 loses no digit. */
function idOf(value: Buffer, field: string): string {
  const id = isString(value) ? stringOf(value, field).trim() : /^-?\d[\d.eE+-]*$/.exec(value.toString())?.[0];
  if (id) return id;
  throw invalid(field, 'expected an id, as a string or a number');
}

function wholeNumber(value: Buffer, field: string, least: number, most: number): number {
  const number = Number(value.toString());
  if (Number.isInteger(number) && number >= least && number <= most) return number;
  throw invalid(field, `expected a whole number from ${least} to ${most}`);
}

/** Answers the JSON body of a request for a user's top items, or for an item's most similar ones. */
export function answerList<Name extends ListMethod>(
  { recommender, name: model, version, spec }: Predictor,
  method: Name,
  body: Buffer,
  maxExcluded: number,
): ReturnType<Recommender[Name]> & { model: string; version: string } {
  if (!recommender)
    throw new Refusal('invalid', `A ${spec.type} model has no items of its own. Rank candidates with /v1/predict.`);
  const subject = SUBJECTS[method];
  const options = method === 'recommend' ? 'count, exclude, includeRated' : 'count, exclude';
  const usage = `Send {"${subject}": ID}, and optionally ${options} or minRatings`;
  const selection: ItemSelection = { count: DEFAULT_LIST_LENGTH, exclude: [], minRatings: 0, includeRated: false };
  let id: string | undefined;
  for (const { name, value } of membersOf(body, 'The body')) {
    if (name === subject) id = idOf(value, name);
    else if (name === 'count') selection.count = wholeNumber(value, name, 1, MAX_LIST_LENGTH);
    else if (name === 'minRatings') selection.minRatings = wholeNumber(value, name, 0, 2 ** 31);
    else if (name === 'exclude') {
      selection.exclude = itemsOf(value, name, maxExcluded).map((item) => idOf(item, name));
      if (selection.exclude.length > maxExcluded)
        throw new Refusal('too_large', `exclude: there are more than ${maxExcluded}. Send fewer.`, undefined, name);
    } else if (name === 'includeRated' && method === 'recommend') {
      if (!/^(true|false)$/.test(value.toString())) throw invalid(name, 'expected true or false');
      selection.includeRated = value.toString() === 'true';
    } else throw new Refusal('invalid', `The field ${quote(name)} is not expected here. ${usage}.`, undefined, name);
  }
  if (id === undefined) throw new Refusal('invalid', `The body has no ${subject}. ${usage}.`, undefined, subject);
  return { ...(recommender[method](id, selection) as ReturnType<Recommender[Name]>), model, version };
}
