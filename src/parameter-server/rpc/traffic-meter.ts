/** The wire filters of a connection to a shard process. */
export interface Filters {
  keyCache: boolean;
  compress: boolean;
  /** Bytes for each gradient, or 0 to send floats. */
  fixedPoint: number;
}

/** Message bytes before and after the wire filters. */
export type WireBytes = Record<'sent' | 'received', { before: number; after: number }>;

/** Counters that the connections of all threads share. */
export type TrafficMeter = BigInt64Array;

export const createMeter = (): TrafficMeter => new BigInt64Array(new SharedArrayBuffer(32));

export function countBytes(meter: TrafficMeter, direction: keyof WireBytes, before: number, after: number): void {
  const slot = direction === 'sent' ? 0 : 2;
  Atomics.add(meter, slot, BigInt(before));
  Atomics.add(meter, slot + 1, BigInt(after));
}

export function readMeter(meter: TrafficMeter | undefined): WireBytes | undefined {
  if (!meter) return undefined;
  const [sentBefore, sentAfter, receivedBefore, receivedAfter] = Array.from(meter, Number);
  return { sent: { before: sentBefore, after: sentAfter }, received: { before: receivedBefore, after: receivedAfter } };
}
