import { setImmediate as nextTurn } from 'node:timers/promises';
import { deriving } from '../../../records/expressions/deriving-sink.js';
import { ExternalLabel } from '../../../records/external-labels.js';
import type { EncodingPurpose } from '../../../records/features/encoder.js';
import type { Decoders, Records } from '../../../records/parser.js';
import { RecordReader } from '../../../records/record-reader.js';
import { Rejection } from '../../../records/rejection.js';
import type { ModelSpec } from '../../../records/spec.js';
import { type ProfiledColumn, profiledColumns } from './columns.js';
import { countsIn, emptyProfile, increase, type Profile } from './profile.js';
import { ValueSink } from './value-sink.js';

/** The main thread also answers requests, so profiling gives way after this long. */
const TURN_MS = 1;

/** Copies some records, so that they can be profiled after their memory has been reused. */
export function copyChosen({ layout, bytes, starts, ends, labels }: Records, chosen: number[]): Records {
  const copyStarts = new Int32Array(chosen.length);
  const copyEnds = new Int32Array(chosen.length);
  const copy = new Uint8Array(chosen.reduce((sum, record) => sum + ends[record] - starts[record] + 1, 0));
  let at = 0;
  for (const [index, record] of chosen.entries()) {
    copy.set(bytes.subarray(starts[record], ends[record]), at);
    copyStarts[index] = at;
    at += ends[record] - starts[record];
    copyEnds[index] = at;
    // A line end follows each record, as in a file.
    copy[at++] = 10;
  }
  const copyLabels = labels && Uint8Array.from(chosen, (record) => labels[record]);
  return { layout, bytes: copy, count: chosen.length, starts: copyStarts, ends: copyEnds, labels: copyLabels };
}

/** Adds records to a profile. Bad and filtered records are left out. It takes one call at a time. */
export class Profiler {
  readonly columns: ProfiledColumn[];
  private readonly sink: ValueSink;
  private readonly reader: RecordReader;
  private profile = emptyProfile();

  constructor(spec: ModelSpec, purpose: EncodingPurpose, decoders: Decoders = {}) {
    this.columns = profiledColumns(spec);
    this.sink = new ValueSink(spec, this.columns, purpose === 'learn');
    this.reader = new RecordReader(deriving(this.sink, spec, purpose), spec.limits, decoders, spec);
  }

  get sampled(): number {
    return this.profile.sampled;
  }

  /** Each record stands for `weight` records. `onAdded` runs after each one. */
  async add(records: Records, weight: number, onAdded?: () => void): Promise<void> {
    let turnEnd = performance.now() + TURN_MS;
    this.reader.open(records);
    for (let record = 0; record < records.count; record++) {
      if (performance.now() > turnEnd) {
        await nextTurn();
        turnEnd = performance.now() + TURN_MS;
      }
      if (!this.read(records, record)) continue;
      this.count(weight);
      onAdded?.();
    }
  }

  /** Returns the profile of the records since the last call. */
  take(): Profile {
    const { profile } = this;
    this.profile = emptyProfile();
    return profile;
  }

  private read({ labels }: Records, record: number): boolean {
    if (labels && labels[record] > ExternalLabel.positive) return false;
    this.sink.begin();
    try {
      if (this.reader.read(record) !== 'row') return false;
    } catch (error) {
      if (error instanceof Rejection) return false;
      throw error;
    }
    if (labels) this.sink.isPositive = labels[record] === ExternalLabel.positive;
    return true;
  }

  private count(weight: number): void {
    const { profile, sink } = this;
    const positiveWeight = sink.isPositive ? weight : 0;
    profile.sampled++;
    profile.records += weight;
    for (const { profiled, isPresent, hashes, bins } of sink.columns) {
      const counts = countsIn(profile, profiled.key);
      counts.sampled++;
      counts.records += weight;
      counts.positives += positiveWeight;
      if (!isPresent) continue;
      counts.present += weight;
      counts.presentInPositives += positiveWeight;
      counts.valueCount += weight * hashes.length;
      for (const hash of hashes) increase(counts.values, hash, weight);
      for (const bin of bins) increase(counts.bins, bin, weight);
    }
  }
}
