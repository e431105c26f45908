import { Scratch } from '../../base/bytes.js';
import { writeCell } from '../../records/expressions/cells.js';
import { asTime, keyText, numericOf, type Present, Time } from '../../records/expressions/value.js';
import { categoryName, mayNeedNormalizing } from '../../records/features/categories.js';
import { foldName } from '../../records/features/column-names.js';
import { hashBytes } from '../../records/features/hash.js';
import { LabelReader } from '../../records/features/labels.js';
import { readingOf, type ValueReading } from '../../records/features/reading.js';
import { UNIT_MS } from '../../records/key-time/values.js';
import { Rejection } from '../../records/rejection.js';
import type { InferredColumn, ModelSpec } from '../../records/spec.js';
import { historyOf } from './history-spec.js';

/* Turns the values of a record's columns into the keys, the time and the label of its event. */

function inferredColumn({ columns }: ModelSpec, name: string): InferredColumn | undefined {
  return columns.find((column) => foldName(column.name) === foldName(name));
}

export function categoryReading(spec: ModelSpec, column: string): ValueReading {
  return readingOf(spec, 'category', inferredColumn(spec, column), false);
}

/** Stored aggregates are found by their keys' hashes, so this must never change. */
const KEY_SEED = { high: 0x68697374, low: 0x6f727921 };

/** Hashes a list of values. Two spellings have one hash if the model takes them for one category. */
export class KeyHash {
  high = KEY_SEED.high;
  low = KEY_SEED.low;
  private readonly scratch = new Scratch();
  private readonly halves = new Int32Array(2);

  reset(): void {
    this.high = KEY_SEED.high;
    this.low = KEY_SEED.low;
  }

  add(value: Present, reading: ValueReading): void {
    const { scratch, halves } = this;
    const text = typeof value === 'string' ? value : keyText(value);
    let end = writeCell(scratch, text);
    if (mayNeedNormalizing(scratch.bytes.data, 0, end, reading.spelling))
      end = writeCell(scratch, categoryName(text, reading));
    hashBytes(halves, 0, scratch.bytes.view, 0, end, this);
    this.high = halves[0];
    this.low = halves[1];
  }
}

/** From this size on, a number is an epoch time, whose size shows its unit. */
const MIN_EPOCH_COUNT = 1e8;
/** The furthest that a Date reaches from 1970. */
const MAX_MILLISECONDS = 8.64e15;

/** Returns NaN unless the time was written as a number. */
function countIn(value: Present): number {
  if (value instanceof Time) return value.written === undefined ? Number.NaN : countIn(value.written);
  return typeof value === 'boolean' ? Number.NaN : Number(numericOf(value));
}

/** Returns the function that gives the epoch milliseconds of a value of `history.time`. */
export function timeReaderFor(spec: ModelSpec): (value: Present) => number {
  const { time = '', timeUnit } = historyOf(spec);
  const inferred = inferredColumn(spec, time);
  if (timeUnit) {
    return (value) => {
      const milliseconds = Math.round(countIn(value) * UNIT_MS[timeUnit]);
      return Math.abs(milliseconds) <= MAX_MILLISECONDS ? milliseconds : asTime(value);
    };
  }
  if (inferred?.kind === 'time' || inferred?.timeDigits === 'epoch') return asTime;
  // Many data sets count seconds from their own start.
  return (value) => {
    const count = value instanceof Time ? Number.NaN : countIn(value);
    return Math.abs(count) < MIN_EPOCH_COUNT ? Math.round(count * UNIT_MS.s) : asTime(value);
  };
}

/** A label of two classes has only a few spellings. */
const MAX_KNOWN_LABELS = 16;

/** Reads labels as the workers do. */
export class LabelValues {
  private readonly reader: LabelReader;
  private readonly known = new Map<Present, number>();
  private readonly scratch = new Scratch();

  constructor({ loss, declared }: ModelSpec) {
    this.reader = new LabelReader(loss, declared);
  }

  /** Returns NaN for an unusable label. Whether that makes a bad record is for the worker to say. */
  read(value: Present): number {
    return this.known.get(value) ?? this.parse(value);
  }

  private parse(value: Present): number {
    try {
      const end = writeCell(this.scratch, keyText(value));
      const label = this.reader.read(this.scratch.bytes, 0, end);
      if (this.known.size < MAX_KNOWN_LABELS) this.known.set(value, label);
      return label;
    } catch (error) {
      if (error instanceof Rejection) return Number.NaN;
      throw error;
    }
  }
}
