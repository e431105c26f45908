import { Bytes } from '../../base/bytes.js';
import { MAX_SCANNED_BYTES } from '../assembly/protocol.js';
import { LOWEST_POWER, POWER_BYTES, powersOfTen } from '../formats/powers-of-ten.js';
import { Kernel } from '../kernel.js';
import type { Plan } from './plan.js';
import { PlanMemory } from './plan-memory.js';

/** Records lie in the first half of the kernel's input, and their JSON is written to the second. */
export const JSON_START = MAX_SCANNED_BYTES;
/** A token of `input.missing` that could be the text of a fraction or a time. */
const FRACTION_OR_TIME = /\d[.et]/i;

const OPEN_OBJECT = 123;

let powers: Uint8Array | undefined;

/** The host's side of the kernel that reads Avro and Protobuf under plans. Positions are offsets in `input`. */
export class PlannedReader {
  readonly input: Bytes;
  private readonly plans: PlanMemory;
  private readonly skipsText: boolean;

  constructor(
    private readonly kernel: Kernel,
    missingTokens: string[] = [],
  ) {
    this.input = new Bytes(kernel.view(Uint8Array, 'input'));
    this.plans = new PlanMemory(kernel, () => this.clearSelection());
    this.skipsText = !missingTokens.some((token) => FRACTION_OR_TIME.test(token));
    powers ??= powersOfTen();
    const table = kernel.view(Uint8Array, 'powersOfTen');
    table.set(powers);
    kernel.call.usePowersOfTen(table.byteOffset - LOWEST_POWER * POWER_BYTES);
  }

  /** Makes the scanner take its records for text again. */
  clearSelection(): void {
    this.kernel.call.clearPlans(Number(this.skipsText));
  }

  /** Lets the scanner read the records that have the same prefix as this one. It returns false if the scanner cannot. */
  select({ root, prefixBytes, maxDepth }: Plan, start: number): boolean {
    const address = this.plans.addressOf(root);
    return address !== 0 && this.kernel.call.selectPlan(address, start, prefixBytes, maxDepth) !== 0;
  }

  /** Where the record that was last written as JSON ended. */
  get recordEnd(): number {
    return this.kernel.results[0];
  }

  /**
   * Writes the record that starts here as JSON, and returns where that ends. The result is 0 if the record is left to
   * the TypeScript decoder. Strings are copied as they are, and so may not be valid UTF-8.
   */
  writeNext({ root, prefixBytes, maxDepth }: Plan, start: number, end: number, target: number): number {
    const address = this.plans.addressOf(root);
    return address && this.kernel.call.writeJson(address, start + prefixBytes, end, target, maxDepth);
  }

  /** Like `writeNext`, for a record that must reach `end` and be an object. It writes from JSON_START on. */
  writeWhole(plan: Plan, start: number, end: number): number {
    const jsonEnd = this.writeNext(plan, start, end, JSON_START);
    return this.recordEnd === end && this.input.data[JSON_START] === OPEN_OBJECT ? jsonEnd : 0;
  }

  /** Returns the JSON of a record that lies outside the kernel, or undefined. */
  textOf(plan: Plan, record: Buffer): string | undefined {
    if (record.length >= JSON_START) return undefined;
    this.input.data.set(record);
    const jsonEnd = this.writeWhole(plan, 0, record.length);
    const text = jsonEnd === 0 ? undefined : this.input.text(JSON_START, jsonEnd);
    // Decoders differ in how they replace invalid UTF-8.
    return text?.includes('\ufffd') ? undefined : text;
  }
}

let shared: PlannedReader | undefined;

/** Returns this thread's reader for callers that have no kernel. Its input may change whenever the caller yields. */
export function sharedPlannedReader(): PlannedReader {
  shared ??= new PlannedReader(new Kernel());
  return shared;
}
