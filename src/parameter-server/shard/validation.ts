import { quote } from '../../base/errors.js';
import { floatsOf, wordsOf } from '../../base/vectors.js';
import { MAX_FACTORS, MAX_STATE_SIZE, SCORE_WIDTH, SEGMENTS, type Shape } from '../../learning/key-layout.js';
import { isBlendState } from '../../learning/lanes.js';
import { isLoss } from '../../learning/losses.js';
import { KeyEntry } from '../../learning/model-file.js';
import { userCode } from '../../learning/model-type.js';
import type { VectorSettings } from '../../learning/optimizers/optimizer.js';
import { optimizerTypeNames } from '../../learning/optimizers/optimizer-type.js';
import { shardOf } from '../../records/features/hash.js';
import { MAX_NAMES, NameList } from '../../records/features/names.js';
import { hasNumericLabels } from '../../records/loss-table.js';
import type { Loss } from '../../records/spec.js';
import { endOf, startOf } from '../../records/stream/ranges.js';
import { assertRequest, Refused } from '../refusal.js';
import type { ModelSet, Part, Range, Settings } from '../rpc/generated/shard.js';
import type { KeyStore } from '../table/key-store.js';
import type { ShardState } from './state.js';

const MAX_MODELS = 64;
const NOTHING = new Uint8Array(0);
export const MAX_PARTITIONS = 100_000;
/** The limit on separate ranges above a partition's watermark. There are about as many as batches in flight. */
const MAX_RANGES = 10_000;
const MAX_MAGNITUDE = 2e30;

const within = (value: number, min: number, max: number): boolean => value >= min && value <= max;

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function checkVector(vector: VectorSettings): void {
  const { groups, size, learningRate, l2, spread, after, rule, ruleState, ruleOptions } = vector;
  assertRequest(
    size >= 1 && groups * size <= MAX_FACTORS && ruleState <= MAX_STATE_SIZE,
    'a key would have too many weights',
  );
  assertRequest(
    within(learningRate, 0, 1000) && within(l2, 0, 1e9) && within(spread, 0, 1000),
    'a setting of factors is out of range',
  );
  if (!rule) return;
  assertRequest(size === 1 && after === 0 && isJson(ruleOptions), 'the settings of the update rule are malformed');
  if (!userCode()?.hasRule(vector))
    throw new Refused(
      'INCOMPATIBLE',
      `it lacks the update rule of the module ${quote(rule)}. Start it with --module and that file`,
    );
}

/** Returns the settings that fix the layout of a table's slots, and so cannot change. */
export const slotLayoutOf = ({ optimizer }: Pick<Settings, 'optimizer'>): unknown => {
  const { groups, size, rule, ruleState } = optimizer?.vector ?? {};
  return [groups, size, rule, ruleState];
};

function checkOptimizer(optimizer: Settings['optimizer']): void {
  assertRequest(optimizer, 'the settings name no optimiser');
  const { type, learningRate, beta, l1, l2, halfLife } = optimizer;
  assertRequest(optimizerTypeNames().includes(type), 'unknown optimiser or loss; upgrade the shard');
  const areRatesValid =
    within(learningRate, 1e-12, 1000) &&
    within(beta, 1e-9, 1e9) &&
    within(l1, 0, 1e9) &&
    within(l2, 0, 1e9) &&
    halfLife >= 0;
  assertRequest(areRatesValid, 'an optimiser setting is out of range');
  if (optimizer.vector) checkVector(optimizer.vector);
}

function checkModelSet({ entrants, confidence }: ModelSet): void {
  const ids = new Set(entrants.map(({ id }) => id));
  assertRequest(
    within(entrants.length, 1, MAX_MODELS) && ids.size === entrants.length && confidence > 0 && confidence < 1,
    'the model set is malformed',
  );
  for (const entry of entrants) {
    checkOptimizer(entry.optimizer);
    const original = entrants.find(({ id }) => id === entry.copyOf) ?? entry;
    assertRequest(String(slotLayoutOf(original)) === String(slotLayoutOf(entry)), 'a copy has another shape');
  }
}

export function checkSettings(settings: Settings | undefined): asserts settings is Settings {
  assertRequest(settings, 'the settings name no optimiser');
  checkOptimizer(settings.optimizer);
  assertRequest(isLoss(settings.loss), 'unknown optimiser or loss; upgrade the shard');
  if (settings.lineup) checkModelSet(settings.lineup);
  assertRequest(
    settings.windowExamples >= 1 && settings.checkpointsKept >= 1,
    'the window and the checkpoints kept must be at least 1',
  );
  assertRequest((settings.maxNames ?? 0) <= MAX_NAMES, `it keeps at most ${MAX_NAMES} names`);
  const isMemoryValid =
    settings.admitAfter <= 255 && within(settings.sketchBytes, 1024, 2 ** 30) && settings.expireAfterSeconds >= 0;
  assertRequest(
    isMemoryValid && (settings.maxBytes === 0 || settings.maxBytes >= 1 << 20),
    'a memory setting is out of range',
  );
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
  assertRequest(isOwn, `a key is not in the range of shard ${index} of ${count}`);
}

export function checkedKeys(bytes: Uint8Array, state: ShardState): Int32Array {
  assertRequest(bytes.length % 8 === 0, 'keys take 8 bytes each');
  const keys = wordsOf(bytes);
  checkOwnership(keys, 2, state);
  return keys;
}

export function checkedNames(bytes: Uint8Array | undefined, state: ShardState): NameList | undefined {
  if (!bytes?.length) return undefined;
  const names = new NameList(bytes);
  assertRequest(names.isWhole, 'a name is cut off');
  checkOwnership(names.keys, 2, state);
  return names;
}

export function checkRanges(ranges: Range[], { partitions, applied }: ShardState): void {
  assertRequest(within(ranges.length, 1, MAX_PARTITIONS), 'a push must name its ranges');
  const ends = new Map<string, bigint>();
  for (const range of ranges) {
    assertRequest(partitions.has(range.partition), 'a range is of a partition that was never claimed');
    assertRequest(
      startOf(range) < endOf(range) && startOf(range) >= (ends.get(range.partition) ?? 0n),
      'ranges must ascend and not be empty',
    );
    const held = applied.of(range.partition);
    assertRequest(
      held.bounds.length < 2 * MAX_RANGES || startOf(range) <= held.watermark,
      'too many gaps in the partition; fill the first',
    );
    ends.set(range.partition, endOf(range));
  }
}

export interface CheckedPart {
  keys: Int32Array;
  values: Float32Array;
  counts: Int32Array;
  scores: Float32Array;
}

const bitsOf = (value: number): number => new Int32Array(Float32Array.of(value).buffer)[0];

const MAX_GRADIENT_BITS = bitsOf(2e15);
const MAX_SQUARES_BITS = bitsOf(MAX_MAGNITUDE);
const MIN_SCALE_BITS = bitsOf(1e-31);
const MAX_SCALE_BITS = bitsOf(1e38);

/**
 * Non-negative floats are ordered like their bits, and NaN comes after them all. So each bound is checked by an integer
 * subtraction, whose sign bit is set if the bound is exceeded.
 */
function areHeadsInRange(bits: Int32Array, counts: Int32Array, examples: number, width: number): boolean {
  const rows = Math.min(examples, 0x7fffffff) | 0;
  let signs = 0;
  for (let key = 0, at = 0; key < counts.length; key++, at = (at + width) | 0) {
    const square = bits[(at + 1) | 0];
    const scale = bits[(at + 2) | 0];
    signs |=
      (MAX_GRADIENT_BITS - (bits[at] & 0x7fffffff)) |
      square |
      (MAX_SQUARES_BITS - square) |
      scale |
      (scale - MIN_SCALE_BITS) |
      (MAX_SCALE_BITS - scale);
    signs |= counts[key] | (rows - counts[key]);
  }
  return signs >= 0;
}

function areScores(scores: Float32Array, isZeroOrOne: boolean): boolean {
  for (let at = 0; at < scores.length; at += SCORE_WIDTH) {
    const label = scores[at + 1];
    const isLabel = Number.isNaN(label) || (isZeroOrOne ? label * (label - 1) === 0 : Math.abs(label) <= MAX_MAGNITUDE);
    if (!(isLabel && Math.abs(scores[at]) <= MAX_MAGNITUDE && within(scores[at + 2], 0, MAX_MAGNITUDE))) return false;
  }
  return true;
}

/** Whether the groups at the end of each `stride` floats are within these bounds. `after` floats follow them. */
function areGroupsInRange(
  bits: Int32Array,
  stride: number,
  shape: Shape | undefined,
  maxValue: number,
  maxSquares: number,
  after = 0,
): boolean {
  if (!shape) return true;
  const { groups, size, lanes } = shape;
  if (lanes && !areGroupsInRange(bits, stride, { groups: lanes, size: 1 }, maxValue, maxSquares, groups * (size + 1)))
    return false;
  const limit = bitsOf(maxValue);
  const squares = bitsOf(maxSquares);
  let signs = 0;
  for (let end = stride - after; end <= bits.length; end += stride) {
    for (let at = end - groups * (size + 1); at < end; at++) {
      for (const last = (at + size) | 0; at < last; at++) signs |= limit - (bits[at] & 0x7fffffff);
      signs |= bits[at] | (squares - bits[at]);
    }
  }
  return signs >= 0;
}

/** Validates one model's part of a push of this many records. Its keys are already validated. */
export function checkedPart(
  part: Part,
  keys: Int32Array,
  store: KeyStore,
  state: ShardState,
  records: number,
): CheckedPart {
  const { learningWidth: width, learningShape: shape } = store;
  const push = { values: part.values ?? NOTHING, counts: part.counts ?? NOTHING, scores: part.scores ?? NOTHING };
  const size = keys.length / 2;
  assertRequest(
    push.values.length === 4 * width * size && push.counts.length === 4 * size,
    'keys, values and counts differ in number',
  );
  assertRequest(push.scores.length % (4 * SCORE_WIDTH) === 0, 'scores take 12 bytes each');
  const values = floatsOf(push.values);
  const counts = wordsOf(push.counts);
  const scores = floatsOf(push.scores);
  const isValid =
    // A record that is learned from an early label is no example yet.
    areHeadsInRange(wordsOf(push.values), counts, Math.max(records, part.examples ?? 0), width) &&
    areGroupsInRange(wordsOf(push.values), width, shape, 2e15, MAX_MAGNITUDE) &&
    areScores(scores, !hasNumericLabels(state.settings.loss as Loss));
  assertRequest(isValid, 'a value is not finite or out of range');
  return { keys, values, counts, scores };
}

export function checkedFreshScores(bytes: Uint8Array | undefined, state: ShardState): Float32Array | undefined {
  if (!bytes) return undefined;
  assertRequest(bytes.length % (4 * SCORE_WIDTH) === 0, 'scores take 12 bytes each');
  const scores = floatsOf(bytes);
  const isValid = areScores(scores, !hasNumericLabels(state.settings.loss as Loss));
  assertRequest(isValid, 'a value is not finite or out of range');
  return scores;
}

export function checkedBlend(bytes: Uint8Array | undefined): Float32Array | undefined {
  if (!bytes?.length) return undefined;
  assertRequest(bytes.length % 4 === 0 && isBlendState(floatsOf(bytes)), 'a blend is malformed');
  return floatsOf(bytes);
}

export function checkedEntries(bytes: Uint8Array, state: ShardState): Int32Array {
  const { entryWords, shape } = state.keys;
  assertRequest(bytes.length % (4 * entryWords) === 0, `entries take ${4 * entryWords} bytes each`);
  const entries = wordsOf(bytes);
  const numbers = floatsOf(entries);
  checkOwnership(entries, entryWords, state);
  assertRequest(areGroupsInRange(entries, entryWords, shape, 1e20, 2e36), 'an entry is not finite');
  for (let at = 0; at < entries.length; at += entryWords) {
    const isInRange =
      Math.abs(numbers[at + KeyEntry.weight]) <= 1e20 && within(numbers[at + KeyEntry.accumulator], 0, 2e36);
    assertRequest(isInRange && within(numbers[at + KeyEntry.scale], 1e-31, 1e38), 'an entry is not finite');
    assertRequest((entries[at] ^ entries[0]) % SEGMENTS === 0, 'entries must be of one segment');
  }
  return entries;
}
