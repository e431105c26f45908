import { tooLarge } from '../rejection.js';
import { AVRO_ARRAY, AVRO_CHOICE, AVRO_MAP } from './assembly/protocol.js';
import { scalarStep } from './avro-plan.js';
import type { EnumType, ScalarType } from './avro-schema.js';
import { type AvroCursor, conversionTo, PRIMITIVE_READERS } from './avro-values.js';
import { constantStep, type Step, UNSUPPORTED } from './plan.js';

/** Reads one value in its JSON form: unions are unwrapped, times and decimals are written out, and floats are shortened. */
export interface Reader {
  read: (cursor: AvroCursor, depthLeft: number) => unknown;
  /** The kernel does the same with this. */
  step: Step;
}

export function descend(depthLeft: number): number {
  if (depthLeft < 0) throw tooLarge('the record is nested too deep', 'depth');
  return depthLeft - 1;
}

export function failing(error: unknown): Reader {
  return {
    step: UNSUPPORTED,
    read() {
      throw error;
    },
  };
}

export function enumReader(writer: EnumType, reader: EnumType): Reader {
  const known = new Set<unknown>(reader.symbols);
  const symbols = writer.symbols.map((symbol) => (known.has(symbol) ? symbol : reader.default));
  const children = symbols.map((symbol) => (typeof symbol === 'string' ? constantStep(symbol) : UNSUPPORTED));
  return {
    step: { operation: AVRO_CHOICE, children },
    read(cursor) {
      const symbol = symbols[cursor.int()];
      if (typeof symbol !== 'string') throw new Error(`the enum ${reader.name} has no such symbol`);
      return symbol;
    },
  };
}

export function arrayReader({ read: readItem, step }: Reader): Reader {
  return {
    step: { operation: AVRO_ARRAY, children: [step] },
    read(cursor, depthLeft) {
      const depth = descend(depthLeft);
      const items: unknown[] = [];
      for (let count = cursor.blockLength(); count > 0; count = cursor.blockLength())
        for (let left = count; left > 0; left--) items.push(readItem(cursor, depth));
      return items;
    },
  };
}

export function mapReader({ read: readItem, step }: Reader): Reader {
  return {
    step: { operation: AVRO_MAP, children: [step] },
    read(cursor, depthLeft) {
      const depth = descend(depthLeft);
      const items: Record<string, unknown> = Object.create(null);
      for (let count = cursor.blockLength(); count > 0; count = cursor.blockLength())
        for (let left = count; left > 0; left--) {
          const key = cursor.string();
          items[key] = readItem(cursor, depth);
        }
      return items;
    },
  };
}

export function scalarReader(writer: ScalarType, reader: ScalarType): Reader {
  if (writer.kind === 'fixed' && reader.kind === 'fixed' && writer.size !== reader.size)
    throw new Error(`${writer.size} fixed bytes cannot be read as ${reader.size}`);
  // Strings and bytes have the same encoding, so the reader's kind decides between them.
  const isText = writer.kind === 'string' || writer.kind === 'bytes';
  const type = isText ? reader : writer;
  const read = type.kind === 'fixed' ? (cursor: AvroCursor) => cursor.slice(type.size) : PRIMITIVE_READERS[type.kind];
  const convert = conversionTo(reader);
  return { step: scalarStep(writer, reader), read: convert ? (cursor) => convert(read(cursor)) : read };
}
