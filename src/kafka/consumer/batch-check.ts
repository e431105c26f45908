import { crc32c } from '@node-rs/crc32';
import { failure } from '../../base/errors.js';
import { partitionName } from '../client/leaders.js';
import type { FetchedPartition } from '../protocol/fetch.js';
import { ATTRIBUTES, CRC, LAST_OFFSET_DELTA, LENGTH, MAGIC, RECORDS } from './record-batches.js';

/** A batch's length counts from here. */
const AFTER_LENGTH = LENGTH + 4;
/** Damage that is the same in this many fetches, over this long, is on the broker's disk and not on the line. */
const LASTING = { fetches: 3, milliseconds: 5000 };
const REFETCH_MS = 250;

/** Something in a fetch that is not believed the first time. */
interface Doubt {
  /**
   * - `jump`: a sound batch that does not start where the last ended. Compaction does that, but so does damage to its
   *   first offset, which the checksum does not cover.
   * - `checksum`: a batch that fails its checksum.
   * - `header`: bytes that are no batch, so that nothing after them can be found.
   */
  kind: 'jump' | 'checksum' | 'header';
  at: number;
  /** The same in another fetch only if the bytes are. */
  fingerprint: string;
  /** The offset after a batch that fails its checksum. */
  end?: number;
}

const baseAt = (batches: Buffer, at: number): number =>
  batches.readUInt32BE(at) * 2 ** 32 + batches.readUInt32BE(at + 4);

/** `isLeading` says that these are the first bytes of an answer, where a broker never cuts a batch off. */
function doubtsIn({ batches, highWatermark }: FetchedPartition, from: number, isLeading: boolean): Doubt[] {
  const doubts: Doubt[] = [];
  let expected = from;
  for (let at = 0; at < batches.length; ) {
    const stop = at + MAGIC < batches.length ? at + AFTER_LENGTH + batches.readInt32BE(at + LENGTH) : Infinity;
    const isCutOff = stop > batches.length;
    if (isCutOff && (at > 0 || !isLeading)) break;
    const base = isCutOff ? Infinity : baseAt(batches, at);
    if (isCutOff || stop < at + RECORDS || batches[at + MAGIC] !== 2 || base > Math.max(expected, highWatermark)) {
      doubts.push({ kind: 'header', at, fingerprint: batches.toString('hex', at, at + MAGIC + 1) });
      break;
    }
    const checksum = crc32c(batches.subarray(at + ATTRIBUTES, stop));
    let end = base + batches.readInt32BE(at + LAST_OFFSET_DELTA) + 1;
    if (checksum !== batches.readUInt32BE(at + CRC)) {
      // Its own count of offsets may be what is damaged, so the next batch is the better witness.
      const next = stop + MAGIC < batches.length && batches[stop + MAGIC] === 2 ? baseAt(batches, stop) : base;
      end = next > base && next <= highWatermark ? next : Math.max(base + 1, from + 1, Math.min(end, highWatermark));
      doubts.push({ kind: 'checksum', at, end, fingerprint: `${base} ${checksum} ${batches.readUInt32BE(at + CRC)}` });
    } else if (base !== expected) doubts.push({ kind: 'jump', at, fingerprint: `${base} ${checksum}` });
    expected = end;
    at = stop;
  }
  return doubts;
}

/** Checks the batches of one partition as they arrive. What is in doubt is held back, and so is fetched again. */
export class BatchCheck {
  /** When damage stopped this partition, if it is stopped. */
  damagedSince: number | undefined;
  private refetchAt = 0;
  /** The doubts of the last fetch, by their fingerprints. */
  private seen = new Map<string, { fetches: number; since: number }>();

  /** `timeout` is how long damage that keeps changing is waited out. */
  constructor(private readonly timeout: number) {}

  get isResting(): boolean {
    return performance.now() < this.refetchAt;
  }

  /** The part of a fetch that can be read. A batch that is corrupt on the broker is in it, and marked as such. */
  pass(fetched: FetchedPartition, from: number, isLeading: boolean): FetchedPartition {
    if (fetched.batches.length === 0) return fetched;
    const now = performance.now();
    const doubts = doubtsIn(fetched, from, isLeading);
    const earlier = this.seen;
    this.seen = new Map();
    for (const { fingerprint } of doubts) {
      const { fetches = 0, since = now } = earlier.get(fingerprint) ?? {};
      this.seen.set(fingerprint, { fetches: fetches + 1, since });
    }
    const corrupt = new Map<number, number>();
    for (const { kind, at, fingerprint, end = Infinity } of doubts) {
      const { fetches, since } = this.seen.get(fingerprint) as { fetches: number; since: number };
      const isLasting = fetches >= LASTING.fetches && now - since >= LASTING.milliseconds;
      if (kind === 'jump' && fetches > 1) continue;
      if (kind === 'checksum' && (isLasting || end <= from)) {
        corrupt.set(at, end);
        continue;
      }
      if (kind === 'header' && isLasting && at === 0) throw unreadable(fetched, from);
      if (kind !== 'jump') this.noteDamage(fetched, from, at > 0, now);
      return { ...fetched, batches: fetched.batches.subarray(0, at), corrupt };
    }
    this.damagedSince = undefined;
    return { ...fetched, corrupt };
  }

  private noteDamage({ topic, partition }: FetchedPartition, from: number, hasAdvanced: boolean, now: number): void {
    if (hasAdvanced || this.damagedSince === undefined) this.damagedSince = now;
    this.refetchAt = now + REFETCH_MS;
    if (now - this.damagedSince < Math.max(this.timeout, 2 * LASTING.milliseconds)) return;
    throw failure(
      `${partitionName(topic, partition)} arrives damaged from offset ${from} in every fetch, and source.kafka.timeout has passed. Check the network and any proxy before the broker, and the broker's memory.`,
    );
  }
}

export function damagedLog(topic: string, partition: number, from: number): Error {
  return failure(
    `${partitionName(topic, partition)} holds a damaged record batch at offset ${from}. Make another replica its leader, repair the broker's log, or pass it with "freshet seek".`,
  );
}

function unreadable({ topic, partition, batches }: FetchedPartition, from: number): Error {
  if (!(batches[MAGIC] < 2)) return damagedLog(topic, partition, from);
  const place = partitionName(topic, partition);
  return failure(`${place} holds records in a format from before Kafka 0.11. Copy them to a new topic.`);
}
