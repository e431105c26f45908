import { hashText } from '../../../records/features/hash.js';

/** Returns 53 bits, which take less memory than the id. */
export function hashOfId(id: string): number {
  const { high, low } = hashText(id);
  return (high >>> 11) * 2 ** 32 + (low >>> 0);
}

/** Keeps a value for at least the `size` ids that were set last, and for at most twice as many. */
export class RecentIds<Value> {
  private newer = new Map<number, Value>();
  private older = new Map<number, Value>();

  constructor(private readonly size: number) {}

  get(hash: number): Value | undefined {
    return this.newer.get(hash) ?? this.older.get(hash);
  }

  set(hash: number, value: Value): void {
    if (this.newer.size >= this.size) {
      this.older = this.newer;
      this.newer = new Map();
    }
    this.newer.set(hash, value);
  }
}
