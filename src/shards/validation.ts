import { shardOf } from '../features/hash.js';
import { MAX_NAMES, NameList } from '../features/names.js';
import { SCORE_WIDTH } from '../models/wire.js';
import { OPTIMIZER_TYPES } from '../optimizers/registry.js';
import type { Push, Range, Refusal_Code, Settings } from '../rpc/generated/shard.js';
import { floatsOf, wordsOf } from '../rpc/link.js';
import { Entry } from '../storage/model-file.js';
import { endOf, startOf } from './ranges.js';
import type { ShardState } from './state.js';
import { SEGMENTS } from './table.js';

export const MAX_PARTITIONS = 100_000;
/** Separate ranges above a partition's watermark. There are about as many as batches in flight. */
const MAX_RANGES = 10_000;
const MAX_MAGNITUDE = 2e30;

/** Thrown before a request has changed anything. */
export class Refused extends Error {
  constructor(
    readonly code: Refusal_Code,
    message: string,
  ) {
    super(message);
  }
}

export function insist(condition: unknown, problem: string): asserts condition {
  if (!condition) throw new Refused('INVALID', problem);
}

const within = (value: number, least: number, most: number): boolean => value >= least && value <= most;

export function checkSettings(settings: Settings | undefined): asserts settings is Settings {
  insist(settings?.optimizer, 'the settings name no optimiser');
  const { type, learningRate, beta, l1, l2, halfLife } = settings.optimizer;
  insist(
    OPTIMIZER_TYPES.includes(type) && ['logistic', 'squared'].includes(settings.loss),
    'unknown optimiser or loss; upgrade the shard',
  );
  const rates =
    within(learningRate, 1e-12, 1000) &&
    within(beta, 1e-9, 1e9) &&
    within(l1, 0, 1e9) &&
    within(l2, 0, 1e9) &&
    halfLife >= 0;
  insist(rates, 'an optimiser setting is out of range');
  insist(
    settings.windowExamples >= 1 && settings.checkpointsKept >= 1,
    'the window and the checkpoints kept must be at least 1',
  );
  insist((settings.maxNames ?? 0) <= MAX_NAMES, `it keeps at most ${MAX_NAMES} names`);
  const memory =
    settings.admitAfter <= 255 && within(settings.sketchBytes, 1024, 2 ** 30) && settings.expireAfterSeconds >= 0;
  insist(memory && (settings.maxBytes === 0 || settings.maxBytes >= 1 << 20), 'a memory setting is out of range');
}

function checkOwnership(words: Int32Array, stride: number, { index, count }: ShardState): void {
  // A shard owns one range, so its lowest and highest keys decide. Flipping the top bit orders them as unsigned.
  let lowest = 0x7fffffff;
  let highest = -0x80000000;
  let isOwn = true;
  for (let at = 0; at < words.length; at += stride) {
    const high = words[at] ^ 0x80000000;
    if (high < lowest) lowest = high;
    if (high > highest) highest = high;
    if (words[at + 1] === 0) isOwn = false;
  }
  isOwn &&= words.length === 0 || [lowest, highest].every((high) => shardOf(high ^ 0x80000000, count) === index);
  insist(isOwn, `a key is not in the range of shard ${index} of ${count}`);
}

export function checkedKeys(bytes: Uint8Array, state: ShardState): Int32Array {
  insist(bytes.length % 8 === 0, 'keys take 8 bytes each');
  const keys = wordsOf(bytes);
  checkOwnership(keys, 2, state);
  return keys;
}

export function checkedNames(bytes: Uint8Array | undefined, state: ShardState): NameList | undefined {
  if (!bytes?.length) return undefined;
  const names = new NameList(bytes);
  insist(names.isWhole, 'a name is cut off');
  checkOwnership(names.keys, 2, state);
  return names;
}

function checkRanges(ranges: Range[], { partitions, applied }: ShardState): void {
  insist(within(ranges.length, 1, MAX_PARTITIONS), 'a push must name its ranges');
  const ends = new Map<string, bigint>();
  for (const range of ranges) {
    insist(partitions.has(range.partition), 'a range is of a partition that was never claimed');
    insist(
      startOf(range) < endOf(range) && startOf(range) >= (ends.get(range.partition) ?? 0n),
      'ranges must ascend and not be empty',
    );
    const held = applied.of(range.partition);
    insist(
      held.bounds.length < 2 * MAX_RANGES || startOf(range) <= held.watermark,
      'too many gaps in the partition; fill the first',
    );
    ends.set(range.partition, endOf(range));
  }
}

export interface CheckedPush {
  keys: Int32Array;
  values: Float32Array;
  counts: Int32Array;
  scores: Float32Array;
}

const bitsOf = (value: number): number => new Int32Array(Float32Array.of(value).buffer)[0];

const MOST_GRADIENT = bitsOf(2e15);
const MOST_SQUARES = bitsOf(MAX_MAGNITUDE);
const LEAST_SCALE = bitsOf(1e-31);
const MOST_SCALE = bitsOf(1e38);

/** Floats that are not negative order as their bits do, and NaN comes after them all. A difference below 0 is a breach. */
function areSound(bits: Int32Array, counts: Int32Array, examples: number): boolean {
  const rows = Math.min(examples, 0x7fffffff) | 0;
  let signs = 0;
  for (let key = 0, at = 0; key < counts.length; key++, at = (at + 3) | 0) {
    const square = bits[(at + 1) | 0];
    const scale = bits[(at + 2) | 0];
    signs |=
      (MOST_GRADIENT - (bits[at] & 0x7fffffff)) |
      square |
      (MOST_SQUARES - square) |
      scale |
      (scale - LEAST_SCALE) |
      (MOST_SCALE - scale);
    signs |= counts[key] | (rows - counts[key]);
  }
  return signs >= 0;
}

function areScores(scores: Float32Array, isLogistic: boolean): boolean {
  for (let at = 0; at < scores.length; at += SCORE_WIDTH) {
    const label = scores[at + 1];
    const isLabel = Number.isNaN(label) || (isLogistic ? label * (label - 1) === 0 : Math.abs(label) <= MAX_MAGNITUDE);
    if (!(isLabel && Math.abs(scores[at]) <= MAX_MAGNITUDE && within(scores[at + 2], 0, MAX_MAGNITUDE))) return false;
  }
  return true;
}

export function checkedPush(push: Push, state: ShardState): CheckedPush {
  checkRanges(push.ranges, state);
  const keys = checkedKeys(push.keys, state);
  const size = keys.length / 2;
  insist(
    push.values.length === 4 * state.keys.width * size && push.counts.length === 4 * size,
    'keys, values and counts differ in number',
  );
  insist(push.scores.length % (4 * SCORE_WIDTH) === 0, 'scores take 12 bytes each');
  const [values, counts, scores] = [floatsOf(push.values), wordsOf(push.counts), floatsOf(push.scores)];
  const isSound =
    areSound(wordsOf(push.values), counts, push.examples) && areScores(scores, state.settings.loss === 'logistic');
  insist(isSound, 'a value is not finite or out of range');
  return { keys, values, counts, scores };
}

export function checkedEntries(bytes: Uint8Array, state: ShardState): Int32Array {
  insist(bytes.length % (4 * Entry.words) === 0, 'entries take 24 bytes each');
  const entries = wordsOf(bytes);
  const numbers = floatsOf(entries);
  checkOwnership(entries, Entry.words, state);
  for (let at = 0; at < entries.length; at += Entry.words) {
    const isInRange = Math.abs(numbers[at + Entry.weight]) <= 1e20 && within(numbers[at + Entry.accumulator], 0, 2e36);
    insist(isInRange && within(numbers[at + Entry.scale], 1e-31, 1e38), 'an entry is not finite');
    insist((entries[at] ^ entries[0]) % SEGMENTS === 0, 'entries must be of one segment');
  }
  return entries;
}
