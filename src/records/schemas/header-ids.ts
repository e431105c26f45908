import { Bytes } from '../../base/bytes.js';
import type { Spans } from '../formats/framing.js';
import type { InputConfig } from '../settings.js';
import { schemaKeyAt } from './wire-format.js';

const HEADER_KEY = Buffer.from('__value_schema_id');

/**
 * Confluent's serializers may put a value's schema id in a Kafka header. The header holds the bytes that would
 * otherwise start the value, so this class prepends them, and later steps handle only one format.
 */
export class HeaderIds {
  /** The schema ids, by the index of their value among the spans. */
  private readonly ids = new Map<number, Buffer>();

  /**
   * Finds the schema id in a record's headers, which lie from `start` to `end`. As in Confluent's reader, the last
   * wins.
   */
  note(index: number, data: Buffer, start: number, end: number): void {
    let at = start;
    const varint = (): number => {
      let zigzag = 0;
      for (let shift = 0; shift < 35 && at < end; shift += 7) {
        const byte = data[at++];
        zigzag |= (byte & 127) << shift;
        if (byte < 128) return (zigzag >>> 1) ^ -(zigzag & 1);
      }
      throw new Error('a header runs past its record');
    };
    for (let count = varint(); count > 0; count--) {
      const keyLength = Math.max(0, varint());
      const keyStart = at;
      at += keyLength;
      const valueLength = Math.max(0, varint());
      const valueStart = at;
      at += valueLength;
      if (at > end) throw new Error('a header runs past its record');
      if (keyLength !== HEADER_KEY.length || HEADER_KEY.compare(data, keyStart, keyStart + keyLength) !== 0) continue;
      if (schemaKeyAt(data, valueStart, at) === undefined) this.ids.delete(index);
      else this.ids.set(index, data.subarray(valueStart, at));
    }
  }

  /** Returns the values with their schema ids prepended. It updates the spans to match, and clears the ids. */
  prepend(bytes: Bytes, spans: Spans): Bytes {
    const { ids } = this;
    if (ids.size === 0) return bytes;
    const { starts, ends, count } = spans;
    let length = 0;
    for (let index = 0; index < count; index++) length += (ids.get(index)?.length ?? 0) + ends[index] - starts[index];
    const joined = Buffer.allocUnsafe(length);
    let at = 0;
    for (let index = 0; index < count; index++) {
      const start = at;
      at += ids.get(index)?.copy(joined, at) ?? 0;
      at += bytes.data.copy(joined, at, starts[index], ends[index]);
      starts[index] = start;
      ends[index] = at;
    }
    ids.clear();
    return new Bytes(joined);
  }
}

/** Without a registry, schema ids are not needed and values are read unchanged. */
export const headerIdsFor = ({ registry }: InputConfig): HeaderIds | undefined => registry && new HeaderIds();
