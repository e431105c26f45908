import type { Kernel } from '../kernel.js';
import { STEP_BYTES } from './assembly/protocol.js';
import type { Step } from './plan.js';

/** No plan takes more than this share of the memory, so that it is seldom full. */
const LARGEST_SHARE = 1 / 4;

/** Lays a plan out as assembly/step.ts reads it, and returns its size. If it needs more than `target`, it returns 0. */
function writePlan(root: Step, target: Buffer): number {
  let used = 0;
  const lists = new Map<Step[], number>();
  const addressOf = (bytes: number): number => {
    const address = target.byteOffset + used;
    used += 8 * Math.ceil(bytes / 8);
    return address;
  };
  const placeList = (steps: Step[]): number => {
    if (!lists.has(steps)) lists.set(steps, addressOf(steps.length * STEP_BYTES));
    return lists.get(steps) as number;
  };
  const placeText = (text: string): [address: number, length: number] => {
    const length = Buffer.byteLength(text);
    if (used + length <= target.length) target.write(text, used);
    return [addressOf(length), length];
  };
  placeList([root]);
  // The loop also visits the lists that it adds.
  for (const [steps, address] of lists)
    for (const [index, step] of steps.entries()) {
      const { operation, number = 0, size = 0, tag = 0, text = '', key, children = [], other } = step;
      const words = [
        ...[operation, number, size, tag],
        ...placeText(text),
        ...placeText(key === undefined ? '' : `${JSON.stringify(key)}:`),
        ...[children.length > 0 ? placeList(children) : 0, children.length],
        other ? placeList([other]) : 0,
      ];
      if (used > target.length) return 0;
      new Int32Array(target.buffer, address + index * STEP_BYTES, STEP_BYTES / 4).fill(0).set(words);
    }
  return used;
}

/** Keeps plans in a kernel's memory. When that is full, it starts again. */
export class PlanMemory {
  private readonly memory: Buffer;
  private readonly addresses = new Map<Step, number>();
  private readonly oversized = new WeakSet<Step>();
  private used = 0;

  /** `onForget` is called when all earlier addresses become invalid. */
  constructor(
    kernel: Kernel,
    private readonly onForget: () => void,
  ) {
    const { buffer, byteOffset, length } = kernel.view(Uint8Array, 'plans');
    this.memory = Buffer.from(buffer, byteOffset, length);
  }

  /** Returns 0 for a plan that is too large. */
  addressOf(root: Step): number {
    return this.addresses.get(root) ?? (this.oversized.has(root) ? 0 : this.add(root));
  }

  private add(root: Step): number {
    const room = this.memory.length * LARGEST_SHARE;
    if (this.used + room > this.memory.length) {
      this.addresses.clear();
      this.used = 0;
      this.onForget();
    }
    const target = this.memory.subarray(this.used, this.used + room);
    const size = writePlan(root, target);
    if (size === 0) {
      this.oversized.add(root);
      return 0;
    }
    this.addresses.set(root, target.byteOffset);
    this.used += size;
    return target.byteOffset;
  }
}
