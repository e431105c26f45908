import { crc32c } from '@node-rs/crc32';
import { failure } from '../../base/errors.js';
import { partitionName } from '../client/leaders.js';
import type { FetchedPartition } from '../protocol/fetch.js';
import {
  ATTRIBUTES,
  baseOffsetAt,
  CRC,
  LAST_OFFSET_DELTA,
  LENGTH,
  MAGIC,
  oldFormatError,
  RECORDS,
} from './record-batches.js';

/** A batch's length counts from here. */
const AFTER_LENGTH = LENGTH + 4;
/** Damage that is identical in this many fetches, over this long, is on the broker's disk and not in the network. */
const PERSISTENT = { fetches: 3, milliseconds: 5000 };
const REFETCH_MS = 250;

/** A suspicious batch, which is fetched again before it is accepted or skipped. */
interface Anomaly {
  /**
   * - `jump`: a valid batch that does not start where the previous one ended. Compaction causes that, but so does
   *   damage to the base offset, which the checksum does not cover.
   * - `checksum`: a batch that fails its checksum.
   * - `header`: bytes that are not a batch, so that nothing after them can be found.
   */
  kind: 'jump' | 'checksum' | 'header';
  at: number;
  /** Two fetches have the same fingerprint only if they returned the same bytes. */
  fingerprint: string;
  /** The offset after a batch that fails its checksum. */
  end?: number;
}

/** A broker may cut off the last batch of a response, but never the first. */
function findAnomalies(
  { batches, highWatermark }: FetchedPartition,
  from: number,
  isFirstInResponse: boolean,
): Anomaly[] {
  const anomalies: Anomaly[] = [];
  let expected = from;
  for (let at = 0; at < batches.length; ) {
    const stop = at + MAGIC < batches.length ? at + AFTER_LENGTH + batches.readInt32BE(at + LENGTH) : Infinity;
    const isCutOff = stop > batches.length;
    if (isCutOff && (at > 0 || !isFirstInResponse)) break;
    const base = isCutOff ? Infinity : baseOffsetAt(batches, at);
    if (isCutOff || stop < at + RECORDS || batches[at + MAGIC] !== 2 || base > Math.max(expected, highWatermark)) {
      anomalies.push({ kind: 'header', at, fingerprint: batches.toString('hex', at, at + MAGIC + 1) });
      break;
    }
    const checksum = crc32c(batches.subarray(at + ATTRIBUTES, stop));
    let end = base + batches.readInt32BE(at + LAST_OFFSET_DELTA) + 1;
    if (checksum !== batches.readUInt32BE(at + CRC)) {
      // The batch's own offset delta may be the damaged part, so the next batch's base offset is more reliable.
      const next = stop + MAGIC < batches.length && batches[stop + MAGIC] === 2 ? baseOffsetAt(batches, stop) : base;
      end = next > base && next <= highWatermark ? next : Math.max(base + 1, from + 1, Math.min(end, highWatermark));
      anomalies.push({
        kind: 'checksum',
        at,
        end,
        fingerprint: `${base} ${checksum} ${batches.readUInt32BE(at + CRC)}`,
      });
    } else if (base !== expected) anomalies.push({ kind: 'jump', at, fingerprint: `${base} ${checksum}` });
    expected = end;
    at = stop;
  }
  return anomalies;
}

/** Verifies one partition's batches as they arrive. A suspicious batch is withheld, and so is fetched again. */
export class BatchCheck {
  /** The time since which damage has blocked this partition, if it is blocked. */
  damagedSince: number | undefined;
  private refetchAt = 0;
  /** The anomalies of the last fetch, by fingerprint. */
  private seen = new Map<string, { fetches: number; since: number }>();

  /** `timeout` limits how long damage that differs in every fetch is retried. */
  constructor(private readonly timeout: number) {}

  get isBackingOff(): boolean {
    return performance.now() < this.refetchAt;
  }

  /** Returns the readable part of a fetch. A batch that is corrupt on the broker is included, and marked. */
  verify(fetched: FetchedPartition, from: number, isFirstInResponse: boolean): FetchedPartition {
    if (fetched.batches.length === 0) return fetched;
    const now = performance.now();
    const anomalies = findAnomalies(fetched, from, isFirstInResponse);
    const earlier = this.seen;
    this.seen = new Map();
    for (const { fingerprint } of anomalies) {
      const { fetches = 0, since = now } = earlier.get(fingerprint) ?? {};
      this.seen.set(fingerprint, { fetches: fetches + 1, since });
    }
    const corrupt = new Map<number, number>();
    for (const { kind, at, fingerprint, end = Infinity } of anomalies) {
      const { fetches, since } = this.seen.get(fingerprint) as { fetches: number; since: number };
      const isPersistent = fetches >= PERSISTENT.fetches && now - since >= PERSISTENT.milliseconds;
      if (kind === 'jump' && fetches > 1) continue;
      if (kind === 'checksum' && (isPersistent || end <= from)) {
        corrupt.set(at, end);
        continue;
      }
      if (kind === 'header' && isPersistent && at === 0) throw unreadableLog(fetched, from);
      if (kind !== 'jump') this.recordDamage(fetched, from, at > 0, now);
      return { ...fetched, batches: fetched.batches.subarray(0, at), corrupt };
    }
    this.damagedSince = undefined;
    return { ...fetched, corrupt };
  }

  private recordDamage({ topic, partition }: FetchedPartition, from: number, hasAdvanced: boolean, now: number): void {
    if (hasAdvanced || this.damagedSince === undefined) this.damagedSince = now;
    this.refetchAt = now + REFETCH_MS;
    if (now - this.damagedSince < Math.max(this.timeout, 2 * PERSISTENT.milliseconds)) return;
    throw failure(
      `${partitionName(topic, partition)} arrives damaged from offset ${from} in every fetch, and source.kafka.timeout has passed. Check the network and any proxy before the broker, and the broker's memory.`,
    );
  }
}

export function damagedLog(topic: string, partition: number, from: number): Error {
  return failure(
    `${partitionName(topic, partition)} holds a damaged record batch at offset ${from}. Make another replica its leader, repair the broker's log, or skip the batch with "freshet seek".`,
  );
}

function unreadableLog({ topic, partition, batches }: FetchedPartition, from: number): Error {
  return batches[MAGIC] < 2 ? oldFormatError(partitionName(topic, partition)) : damagedLog(topic, partition, from);
}
