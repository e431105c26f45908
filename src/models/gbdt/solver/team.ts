import { copyBytes } from '../../../base/bytes.js';
import { bytesOf } from '../../../base/vectors.js';
import { type Span, sharedArray } from './shared-arrays.js';

/**
 * The shared memory through which workers talk. Each worker of every process has two boxes, used in turn, so that one
 * barrier is enough for an exchange. A box starts with where the message for each worker starts and ends.
 */
export interface Mailroom {
  boxes: Uint8Array[][];
  control: Int32Array;
  /** The workers of this process. */
  local: Span;
}

const ARRIVED = 0;
const TURN = 16;
/** A colleague is often only microseconds behind, and waking from sleep takes longer. */
const SPINS = 4000;

export function createMailroom(workers: number, local: Span, messageBytes: number): Mailroom {
  const createBoxes = (): Uint8Array[] =>
    Array.from({ length: workers }, () => sharedArray(Uint8Array, 8 * workers + messageBytes));
  return { boxes: [createBoxes(), createBoxes()], control: sharedArray(Int32Array, 2 * TURN), local };
}

export const headerOf = (box: Uint8Array, workers: number): Int32Array => new Int32Array(box.buffer, 0, 2 * workers);

export const currentBoxes = ({ boxes, control }: Mailroom): Uint8Array[] => boxes[Atomics.load(control, TURN) & 1];

/** Lets the workers read, once every box is filled. */
export function endTurn({ control }: Mailroom): void {
  Atomics.store(control, ARRIVED, 0);
  Atomics.add(control, TURN, 1);
  Atomics.notify(control, TURN);
}

/** One worker's part in exchanges that all workers make in the same order. What it gets is valid until the next one. */
export class Collective {
  readonly size: number;

  /** `relay` asks the main thread to swap boxes with other processes, and then to end the turn. */
  constructor(
    private readonly room: Mailroom,
    readonly rank: number,
    private readonly relay: () => void,
  ) {
    this.size = room.boxes[0].length;
  }

  /** Sends one message to all, and gives every worker's, its own included. */
  share(parts: Uint8Array[]): Uint8Array[] {
    const box = currentBoxes(this.room)[this.rank];
    const header = headerOf(box, this.size);
    const start = 8 * this.size;
    const end = write(parts, box, start);
    for (let to = 0; to < this.size; to++) header.set([start, end], 2 * to);
    return this.collect();
  }

  shareDoubles(numbers: Float64Array): Float64Array[] {
    const messages = this.share([bytesOf(numbers)]);
    return messages.map(({ buffer, byteOffset }) => new Float64Array(buffer, byteOffset, numbers.length));
  }

  /** Adds up every worker's numbers, in the same order everywhere. */
  sum(numbers: Float64Array): Float64Array {
    const all = this.shareDoubles(numbers);
    return numbers.map((_, at) => all.reduce((sum, part) => sum + part[at], 0));
  }

  /** Sends each of the others a message of its own, and gives what each has sent here. */
  deal(partsFor: (worker: number) => Uint8Array[]): Uint8Array[] {
    const box = currentBoxes(this.room)[this.rank];
    const header = headerOf(box, this.size);
    for (let to = 0, at = 8 * this.size; to < this.size; to++) {
      header[2 * to] = at;
      if (to !== this.rank) at = write(partsFor(to), box, at);
      header[2 * to + 1] = at;
    }
    return this.collect();
  }

  private collect(): Uint8Array[] {
    const { room, rank, size } = this;
    const { control, local } = room;
    const turn = Atomics.load(control, TURN);
    const boxes = currentBoxes(room);
    if (Atomics.add(control, ARRIVED, 1) === local.to - local.from - 1) {
      if (local.to - local.from === size) endTurn(room);
      else this.relay();
    }
    // If a colleague or a peer fails, the main thread ends this one.
    for (let spins = 0; Atomics.load(control, TURN) === turn; spins++)
      if (spins > SPINS) Atomics.wait(control, TURN, turn);
    return boxes.map((box) => {
      const header = headerOf(box, size);
      return box.subarray(header[2 * rank], header[2 * rank + 1]);
    });
  }
}

function write(parts: Uint8Array[], box: Uint8Array, start: number): number {
  let at = start;
  for (const part of parts) {
    copyBytes(part, box, at);
    at += part.length;
  }
  return at;
}
