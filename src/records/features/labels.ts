import type { Bytes } from '../../base/bytes.js';
import { quote } from '../../base/errors.js';
import { MAX_VALUE, MAX_WEIGHT } from '../assembly/protocol.js';
import { hasNumericLabels, traitsOf } from '../loss-table.js';
import { Rejection } from '../rejection.js';
import type { Declarations, Loss } from '../spec.js';
import { booleanValueOf } from './categories.js';
import { NON_FINITE, parseNumber, plainSpelling } from './numbers.js';
import { PositiveSpellings, secondSpellingProblem } from './positive-spellings.js';

export const BOOLEAN_WORDS = new Map([
  ['true', 1],
  ['yes', 1],
  ['y', 1],
  ['false', 0],
  ['no', 0],
  ['n', 0],
]);

export const MAX_CLASSES = 1000;
const MAX_CLASS_LENGTH = 200;
const NEGATIVE_LABEL =
  'is negative, and poisson and tweedie loss take labels from 0 up; correct it, or use squared or quantile loss';

export const labelIdentity = (text: string): string => plainSpelling(text) ?? text.toLowerCase();

/** Removes duplicate classes, and sorts the rest in natural order (2 before 10). */
export const inClassOrder = (names: string[]): string[] =>
  [...new Map(names.map((name) => [labelIdentity(name), name])).values()].sort(
    new Intl.Collator('en', { numeric: true }).compare,
  );

function badNumber(reason: 'label' | 'weight', text: string, problem: string): Rejection {
  if (NON_FINITE.test(text)) return new Rejection('non_finite', `the ${reason} ${quote(text)} is not finite`);
  return new Rejection(reason, `the ${reason} ${quote(text)} ${problem}`);
}

export class LabelReader {
  /** The classes seen so far, for softmax without declared classes. It holds at most MAX_CLASSES + 1. */
  readonly found: string[] = [];
  private readonly isNumeric: boolean;
  private readonly indices: Map<string, number>;
  private readonly positive: Set<string> | undefined;
  private readonly negative: Set<string> | undefined;
  private readonly spellings: PositiveSpellings | undefined;

  constructor(
    private readonly loss: Loss,
    { positive, negative }: Pick<Declarations, 'positive' | 'negative'>,
    private readonly classes?: string[],
    /** Whether another spelling of a positive label is refused, and not taken for a negative one. */
    checksSpelling = false,
  ) {
    this.isNumeric = hasNumericLabels(loss);
    this.indices = new Map(classes?.map((name, index) => [labelIdentity(name), index]));
    this.positive = positive && new Set(positive.map(labelIdentity));
    this.negative = negative && new Set(negative.map(labelIdentity));
    this.spellings = positive && checksSpelling ? new PositiveSpellings(positive) : undefined;
  }

  /** Returns the number itself for a regression, the class index for softmax, and otherwise 0 or 1. */
  read(bytes: Bytes, start: number, end: number): number {
    if (this.positive) return this.readListed(this.positive, bytes.text(start, end));
    if (this.loss === 'softmax') return this.readClass(bytes.text(start, end));
    const number = parseNumber(bytes, start, end);
    if (this.isNumeric) {
      if (number < 0 && traitsOf(this.loss).labels === 'nonNegative')
        throw badNumber('label', bytes.text(start, end), NEGATIVE_LABEL);
      if (Math.abs(number) <= MAX_VALUE) return number;
      throw badNumber('label', bytes.text(start, end), `is not a number within ±${MAX_VALUE}; check the label column`);
    }
    if (number === 1) return 1;
    if (number === 0 || number === -1) return 0;
    const text = bytes.text(start, end);
    const word = booleanValueOf(text);
    if (word !== undefined) return word;
    const remedy =
      'name the label column (--label), set input.positive, or use --loss squared for amounts and --loss softmax for classes';
    throw badNumber('label', text, `is not 0/1, -1/+1, true/false, t/f or yes/no; ${remedy}`);
  }

  private readClass(text: string): number {
    const identity = labelIdentity(text);
    const known = this.indices.get(identity);
    if (known !== undefined) return known;
    if (this.classes)
      throw badNumber('label', text, 'is not a class of the model; list all in model.classes of a new one');
    if (NON_FINITE.test(text) || text.length > MAX_CLASS_LENGTH)
      throw badNumber('label', text, 'is too long for a class; check the label column');
    if (this.found.length <= MAX_CLASSES) {
      this.indices.set(identity, this.found.length);
      this.found.push(plainSpelling(text) ?? text);
    }
    return this.found.length - 1;
  }

  private readListed(positive: Set<string>, text: string): number {
    const identity = labelIdentity(text);
    if (positive.has(identity)) return 1;
    const resembled = this.negative ? undefined : this.spellings?.resembledBy(text);
    if (resembled !== undefined) throw new Rejection('label', secondSpellingProblem(text, resembled));
    if (this.negative ? this.negative.has(identity) : !NON_FINITE.test(text)) return 0;
    throw badNumber('label', text, 'is in neither input.positive nor input.negative; add it to one');
  }
}

export function readWeight(bytes: Bytes, start: number, end: number): number {
  const weight = parseNumber(bytes, start, end);
  if (weight >= 0 && weight <= MAX_WEIGHT) return weight;
  throw badNumber(
    'weight',
    bytes.text(start, end),
    `is not a number from 0 to ${MAX_WEIGHT}; correct it at the source`,
  );
}
