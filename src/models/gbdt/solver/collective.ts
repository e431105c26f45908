import { copyBytes } from '../../../base/bytes.js';
import { bytesOf } from '../../../base/vectors.js';
import { type IndexRange, sharedArray } from './shared-arrays.js';

/*
 * MPI-style collective operations among the worker threads of all processes. A worker's rank is its index among them.
 * In an exchange, each worker writes to its own outbox, waits at a barrier, and then reads the outboxes of the others.
 */

/**
 * The shared memory for exchanges. There are two sets of outboxes, used alternately, so one barrier for each exchange
 * is enough. An outbox's header holds the start and end of the message for each rank.
 */
export interface ExchangeBuffers {
  outboxes: Uint8Array[][];
  control: Int32Array;
  /** The ranks of the workers in this process. */
  local: IndexRange;
}

const ARRIVED = 0;
const GENERATION = 16;
/** Workers spin before they sleep, because the last one is often only microseconds behind, and waking takes longer. */
const SPINS = 4000;

export function createExchangeBuffers(workers: number, local: IndexRange, messageBytes: number): ExchangeBuffers {
  const createOutboxes = (): Uint8Array[] =>
    Array.from({ length: workers }, () => sharedArray(Uint8Array, 8 * workers + messageBytes));
  return { outboxes: [createOutboxes(), createOutboxes()], control: sharedArray(Int32Array, 2 * GENERATION), local };
}

export const headerOf = (outbox: Uint8Array, workers: number): Int32Array =>
  new Int32Array(outbox.buffer, 0, 2 * workers);

export const currentOutboxes = ({ outboxes, control }: ExchangeBuffers): Uint8Array[] =>
  outboxes[Atomics.load(control, GENERATION) & 1];

/** Releases the workers from the barrier. Every outbox must be filled first. */
export function releaseBarrier({ control }: ExchangeBuffers): void {
  Atomics.store(control, ARRIVED, 0);
  Atomics.add(control, GENERATION, 1);
  Atomics.notify(control, GENERATION);
}

/**
 * One worker's handle on the collective. All workers must make the same calls in the same order. A result is valid
 * until the next call.
 */
export class Collective {
  readonly size: number;

  /** `relay` asks the main thread to swap outboxes with the other processes, and then to release the barrier. */
  constructor(
    private readonly buffers: ExchangeBuffers,
    readonly rank: number,
    private readonly relay: () => void,
  ) {
    this.size = buffers.outboxes[0].length;
  }

  /** Sends one message to all workers, and returns every worker's message, including this worker's own. */
  allGather(parts: Uint8Array[]): Uint8Array[] {
    const outbox = currentOutboxes(this.buffers)[this.rank];
    const header = headerOf(outbox, this.size);
    const start = 8 * this.size;
    const end = write(parts, outbox, start);
    for (let to = 0; to < this.size; to++) header.set([start, end], 2 * to);
    return this.exchange();
  }

  allGatherDoubles(numbers: Float64Array): Float64Array[] {
    const messages = this.allGather([bytesOf(numbers)]);
    return messages.map(({ buffer, byteOffset }) => new Float64Array(buffer, byteOffset, numbers.length));
  }

  /** Sums every worker's numbers. The order of addition is the same on every worker, so the results are identical. */
  allReduce(numbers: Float64Array): Float64Array {
    const all = this.allGatherDoubles(numbers);
    return numbers.map((_, at) => all.reduce((sum, part) => sum + part[at], 0));
  }

  /** Sends a separate message to each other worker, and returns the messages addressed to this one. */
  allToAll(partsFor: (worker: number) => Uint8Array[]): Uint8Array[] {
    const outbox = currentOutboxes(this.buffers)[this.rank];
    const header = headerOf(outbox, this.size);
    for (let to = 0, at = 8 * this.size; to < this.size; to++) {
      header[2 * to] = at;
      if (to !== this.rank) at = write(partsFor(to), outbox, at);
      header[2 * to + 1] = at;
    }
    return this.exchange();
  }

  private exchange(): Uint8Array[] {
    const { buffers, rank, size } = this;
    const { control, local } = buffers;
    const generation = Atomics.load(control, GENERATION);
    const outboxes = currentOutboxes(buffers);
    if (Atomics.add(control, ARRIVED, 1) === local.to - local.from - 1) {
      if (local.to - local.from === size) releaseBarrier(buffers);
      else this.relay();
    }
    // This wait has no timeout: if another worker or a peer fails, the main thread terminates this thread.
    for (let spins = 0; Atomics.load(control, GENERATION) === generation; spins++)
      if (spins > SPINS) Atomics.wait(control, GENERATION, generation);
    return outboxes.map((outbox) => {
      const header = headerOf(outbox, size);
      return outbox.subarray(header[2 * rank], header[2 * rank + 1]);
    });
  }
}

function write(parts: Uint8Array[], outbox: Uint8Array, start: number): number {
  let at = start;
  for (const part of parts) {
    copyBytes(part, outbox, at);
    at += part.length;
  }
  return at;
}
