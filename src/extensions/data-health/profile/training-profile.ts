import { deflateRawSync, inflateRawSync } from 'node:zlib';
import {
  addProfile,
  type ColumnCounts,
  dropRareValues,
  emptyProfile,
  type Histogram,
  MAX_VALUES,
  type Profile,
  scaleWeights,
} from './profile.js';

/** The key of the profile in `Model.sections` and in checkpoints. */
export const PROFILE_SECTION = 'profile';
/** Sampled records pass from the recent ones to the earlier ones in parts of this size. */
export const PART_RECORDS = 100;
/** The recent records are the last quarter, within these limits on the sampled ones. */
const RECENT = { share: 0.25, least: 200, most: 1000 };
const HALF_LIFE_MS = 86_400_000;
/** Fading touches every count, so it is done in steps. */
const FADE_EVERY_MS = 600_000;
const MAX_JSON_BYTES = 64 << 20;

/** How training stood when its latest records were sampled. */
export interface TrainingState {
  /** Set while the trainer learns old records, which today's requests need not resemble. */
  isBehind: boolean;
  /** Absent for data of a fixed size. `time` is in epoch milliseconds. */
  stream?: { time: number; windowExamples: number };
}

type Flat<Counts> = { [Field in keyof Counts]: Counts[Field] extends Histogram ? number[] : Counts[Field] };
type StoredProfile = Omit<Profile, 'columns'> & { columns: [string, Flat<ColumnCounts>][] };

function flatten(histogram: Histogram): number[] {
  const flat: number[] = [];
  for (const [key, weight] of histogram) flat.push(key, Math.round(100 * weight) / 100);
  return flat;
}

function histogramOf(flat: number[]): Histogram {
  const histogram: Histogram = new Map();
  for (let at = 0; at < flat.length; at += 2) histogram.set(flat[at], flat[at + 1]);
  return histogram;
}

function toStored({ columns, ...totals }: Profile): StoredProfile {
  const stored = [...columns].map(([key, counts]): StoredProfile['columns'][number] => [
    key,
    { ...counts, values: flatten(counts.values), bins: flatten(counts.bins) },
  ]);
  return { ...totals, columns: stored };
}

function fromStored({ columns, ...totals }: StoredProfile): Profile {
  const restored = columns.map(([key, counts]): [string, ColumnCounts] => [
    key,
    { ...counts, values: histogramOf(counts.values), bins: histogramOf(counts.bins) },
  ]);
  return { ...totals, columns: new Map(restored) };
}

/** Profiles of consecutive records, the oldest first. Trainers send this to shard 0, and models store it. */
export interface ProfileMessage {
  state: TrainingState;
  parts: Profile[];
}

export function encodeMessage({ state, parts }: ProfileMessage): Uint8Array {
  return new Uint8Array(deflateRawSync(JSON.stringify({ state, parts: parts.map(toStored) }), { level: 1 }));
}

export function decodeMessage(bytes: Uint8Array): ProfileMessage {
  const { state, parts } = JSON.parse(inflateRawSync(bytes, { maxOutputLength: MAX_JSON_BYTES }).toString());
  return { state, parts: parts.map(fromStored) };
}

/** The profile of what a model has learned from, divided into the recent records and the earlier ones. */
export class TrainingProfile {
  state: TrainingState = { isBehind: false };
  earlier = emptyProfile();
  /** The oldest first. */
  recent: Profile[] = [];
  private fadedAt: number | undefined;

  static decode(frame: Uint8Array): TrainingProfile {
    const { state, parts } = decodeMessage(frame);
    const profile = new TrainingProfile();
    profile.state = state;
    [profile.earlier, ...profile.recent] = parts;
    return profile;
  }

  /** Takes ownership of the part. */
  add(part: Profile): void {
    const last = this.recent.at(-1);
    if (last && last.sampled < PART_RECORDS) addProfile(last, part);
    else this.recent.push(part);
    while (this.canRetireOldest()) this.retire(this.recent.shift() as Profile);
  }

  encode(): Uint8Array {
    const recent = emptyProfile();
    for (const part of this.recent) addProfile(recent, part);
    const parts = [this.earlier, recent];
    for (const part of parts) dropRareValues(part);
    return encodeMessage({ state: this.state, parts });
  }

  private canRetireOldest(): boolean {
    const [oldest, ...rest] = this.recent;
    const sampled = rest.reduce((sum, part) => sum + part.sampled, 0);
    const records = rest.reduce((sum, part) => sum + part.records, 0);
    const share = records / (this.earlier.records + oldest.records + records);
    return sampled >= RECENT.most || (sampled >= RECENT.least && share >= RECENT.share);
  }

  private retire(part: Profile): void {
    const { earlier } = this;
    // Every part has all of the model's columns, so any other column has been removed or redefined.
    for (const key of earlier.columns.keys()) if (!part.columns.has(key)) earlier.columns.delete(key);
    this.fade();
    addProfile(earlier, part);
    dropRareValues(earlier, 2 * MAX_VALUES);
  }

  /** A stream's earlier records count for less as they age, so that the profile follows the data as the model does. */
  private fade(): void {
    const time = this.state.stream?.time;
    if (time === undefined) return;
    this.fadedAt ??= time;
    if (time - this.fadedAt < FADE_EVERY_MS) return;
    // A pause, or a wrong clock, must not erase the profile.
    scaleWeights(this.earlier, 2 ** -Math.min(1, (time - this.fadedAt) / HALF_LIFE_MS));
    this.fadedAt = time;
  }
}
