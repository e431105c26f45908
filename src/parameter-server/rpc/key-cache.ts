import { crc32 } from 'node:zlib';

/** The limits for one end of one stream. */
const MAX_BYTES = 64 << 20;
const MAX_LISTS = 1 << 16;

/** The remaining bytes that several caches share. */
export interface CacheBudget {
  bytes: number;
}

/** Caches lists of keys by id, and evicts the least recently used. */
export class KeyCache {
  private readonly lists = new Map<number, Buffer>();
  private bytes = 0;

  constructor(private readonly budget: CacheBudget = { bytes: Infinity }) {}

  get(id: number): Buffer | undefined {
    const list = this.lists.get(id);
    if (list && this.lists.delete(id)) this.lists.set(id, list);
    return list;
  }

  /** Stores a copy, if there is room. */
  set(id: number, keys: Uint8Array): void {
    this.delete(id);
    if (keys.length > Math.min(MAX_BYTES, this.budget.bytes)) return;
    while (this.bytes + keys.length > MAX_BYTES || this.lists.size >= MAX_LISTS)
      this.delete(this.lists.keys().next().value as number);
    this.lists.set(id, Buffer.from(new Uint8Array(keys).buffer));
    this.charge(keys.length);
  }

  delete(id: number): void {
    this.charge(-(this.lists.get(id)?.length ?? 0));
    this.lists.delete(id);
  }

  clear(): void {
    this.charge(-this.bytes);
    this.lists.clear();
  }

  /**
   * For the sender: returns a list's id and whether it was sent before. Comparing every byte guards against collisions.
   */
  offer(keys: Uint8Array): { id: number; isKnown: boolean } {
    const id = crc32(keys);
    const isKnown = this.get(id)?.equals(keys) ?? false;
    if (!isKnown) this.set(id, keys);
    return { id, isKnown };
  }

  private charge(bytes: number): void {
    this.bytes += bytes;
    this.budget.bytes -= bytes;
  }
}
