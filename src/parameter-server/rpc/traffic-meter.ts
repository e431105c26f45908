/** The filters of a link to a shard process. */
export interface Filters {
  keyCache: boolean;
  compress: boolean;
  /** Bytes for each gradient, or 0 to send floats. */
  fixedPoint: number;
}

/** Bytes of messages, as they would have been without filters and as they went. */
export type WireBytes = Record<'sent' | 'received', { before: number; after: number }>;

/** Counters that the links of all threads share. */
export type Meter = BigInt64Array;

export const createMeter = (): Meter => new BigInt64Array(new SharedArrayBuffer(32));

export function countBytes(meter: Meter, direction: keyof WireBytes, before: number, after: number): void {
  const at = direction === 'sent' ? 0 : 2;
  Atomics.add(meter, at, BigInt(before));
  Atomics.add(meter, at + 1, BigInt(after));
}

export function readMeter(meter: Meter | undefined): WireBytes | undefined {
  if (!meter) return undefined;
  const [sent, received] = [0, 2].map((at) => ({ before: Number(meter[at]), after: Number(meter[at + 1]) }));
  return { sent, received };
}
