import { messageOf } from '../../base/errors.js';
import { malformed, tooLarge } from '../rejection.js';
import type { AvroField, AvroType, EnumType, RecordType, ScalarType } from './avro-schema.js';
import { AvroCursor, conversionTo, defaultOf, PRIMITIVE_READERS } from './avro-values.js';

/** Reads one value in its JSON form: unions are unwrapped, times and decimals are written out, and floats are shortened. */
type Read = (cursor: AvroCursor, depthLeft: number) => unknown;

/** The depth limit for a field that the reader's schema drops. The user's limit does not apply to such a field. */
const DROPPED_FIELD_DEPTH = 500;

/** The other kinds that a writer's value may be read as. */
const PROMOTIONS: Record<string, string[] | undefined> = {
  int: ['long', 'float', 'double'],
  long: ['float', 'double'],
  float: ['double'],
  string: ['bytes'],
  bytes: ['string'],
};

const shortName = (name: string): string => name.slice(name.lastIndexOf('.') + 1);

/** Whether two types of the same kind have the same name or alias. Namespaces are ignored. */
function namesMatch(writer: AvroType, reader: AvroType): boolean {
  if (!('name' in writer && 'name' in reader)) return true;
  return [reader.name, ...reader.aliases].map(shortName).includes(shortName(writer.name));
}

function writtenField(writer: RecordType, { name, aliases }: AvroField): AvroField | undefined {
  const named = writer.fields.find((field) => field.name === name);
  return named ?? writer.fields.find((field) => aliases.includes(field.name));
}

function descend(depthLeft: number): number {
  if (depthLeft < 0) throw tooLarge('the record is nested too deep', 'depth');
  return depthLeft - 1;
}

function failing(error: unknown): Read {
  return () => {
    throw error;
  };
}

/**
 * Resolves a writer's schema against a reader's schema, by the rules of Avro's Java library. It throws if no record
 * could be read. If the reader is missing only a union branch or a symbol, only the records that use it fail.
 */
class Resolver {
  /** Caches record readers by the writer's and the reader's type, since a record type may be recursive. */
  private readonly records = new Map<RecordType, Map<RecordType, { read?: Read; error?: unknown }>>();

  resolve(writer: AvroType, reader: AvroType): Read {
    if (writer.kind === 'union') return this.fromUnion(writer.branches, reader, writer === reader);
    if (reader.kind === 'union') return this.intoUnion(writer, reader.branches);
    if (writer.kind !== reader.kind && !PROMOTIONS[writer.kind]?.includes(reader.kind))
      throw new Error(`${writer.kind} cannot be read as ${reader.kind}`);
    switch (writer.kind) {
      case 'record':
        return this.sharedRecord(writer, reader as RecordType);
      case 'enum':
        return enumReader(writer, reader as EnumType);
      case 'array':
        return arrayReader(this.resolve(writer.items, (reader as typeof writer).items));
      case 'map':
        return mapReader(this.resolve(writer.items, (reader as typeof writer).items));
      default:
        return scalarReader(writer, reader as ScalarType);
    }
  }

  private fromUnion(branches: AvroType[], reader: AvroType, isSame: boolean): Read {
    const errors: unknown[] = [];
    const reads = branches.map((branch) => {
      try {
        return this.resolve(branch, isSame ? branch : reader);
      } catch (error) {
        errors.push(error);
        return failing(error);
      }
    });
    // If only null can be read, every record with a value would be rejected, so the schemas count as incompatible.
    const nonNull = branches.filter(({ kind }) => kind !== 'null');
    const nullFits = reader.kind === 'union' && reader.branches.some(({ kind }) => kind === 'null');
    if (errors.length > 0 && errors.length === (nullFits ? nonNull : branches).length) throw errors.at(-1);
    return (cursor, depthLeft) => {
      const read = reads[cursor.int()];
      if (!read) throw new Error('a union has no such branch');
      return read(cursor, depthLeft);
    };
  }

  private intoUnion(writer: AvroType, branches: AvroType[]): Read {
    const sameKind = branches.filter(({ kind }) => kind === writer.kind);
    const best =
      sameKind.find((branch) => 'name' in branch && 'name' in writer && branch.name === writer.name) ??
      sameKind.find((branch) => namesMatch(writer, branch)) ??
      sameKind.at(0) ??
      branches.find(({ kind }) => PROMOTIONS[writer.kind]?.includes(kind));
    if (!best) throw new Error(`${writer.kind} cannot be read as ${branches.map(({ kind }) => kind).join(' or ')}`);
    return this.resolve(writer, best);
  }

  private sharedRecord(writer: RecordType, reader: RecordType): Read {
    const byReader = this.records.get(writer) ?? new Map();
    this.records.set(writer, byReader);
    const shared: { read?: Read; error?: unknown } = byReader.get(reader) ?? {};
    if (!byReader.has(reader)) {
      byReader.set(reader, shared);
      try {
        shared.read = this.record(writer, reader);
      } catch (error) {
        shared.error = error;
        shared.read = failing(error);
      }
    }
    if (shared.error) throw shared.error;
    return shared.read ?? ((cursor, depthLeft) => (shared.read as Read)(cursor, depthLeft));
  }

  private record(writer: RecordType, reader: RecordType): Read {
    const sources = reader.fields.map((field) => writtenField(writer, field));
    const defaults = new Map<string, unknown>();
    for (const [index, field] of reader.fields.entries()) {
      if (!sources[index] && field.default === undefined)
        throw new Error(`the field ${field.name} is not written, and has no default`);
      // A default that does not fit its own type counts as a missing value.
      defaults.set(field.name, sources[index] ? null : (defaultOf(field.type, field.default) ?? null));
    }
    const steps = writer.fields.map((field) => {
      const targets = reader.fields.filter((_, index) => sources[index] === field);
      return {
        targets: targets.map(({ name, type }) => ({ name, read: this.field(field, type) })),
        drop: targets.length === 0 ? this.resolve(field.type, field.type) : undefined,
      };
    });
    return (cursor, depthLeft) => {
      const depth = descend(depthLeft);
      const recordStart = cursor.at;
      const values = new Map(defaults);
      for (const { targets, drop } of steps) {
        const fieldStart = cursor.at;
        drop?.(cursor, DROPPED_FIELD_DEPTH);
        for (const { name, read } of targets) {
          cursor.at = fieldStart;
          values.set(name, read(cursor, depth));
        }
      }
      if (cursor.at === recordStart) cursor.countItems(1);
      return values;
    };
  }

  private field(written: AvroField, type: AvroType): Read {
    try {
      return this.resolve(written.type, type);
    } catch (error) {
      throw new Error(`in the field ${written.name}, ${messageOf(error)}`);
    }
  }
}

function enumReader(writer: EnumType, reader: EnumType): Read {
  const known = new Set<unknown>(reader.symbols);
  const symbols = writer.symbols.map((symbol) => (known.has(symbol) ? symbol : reader.default));
  return (cursor) => {
    const symbol = symbols[cursor.int()];
    if (typeof symbol !== 'string') throw new Error(`the enum ${reader.name} has no such symbol`);
    return symbol;
  };
}

function arrayReader(readItem: Read): Read {
  return (cursor, depthLeft) => {
    const depth = descend(depthLeft);
    const items: unknown[] = [];
    for (let count = cursor.blockLength(); count > 0; count = cursor.blockLength())
      for (let left = count; left > 0; left--) items.push(readItem(cursor, depth));
    return items;
  };
}

function mapReader(readItem: Read): Read {
  return (cursor, depthLeft) => {
    const depth = descend(depthLeft);
    const items: Record<string, unknown> = Object.create(null);
    for (let count = cursor.blockLength(); count > 0; count = cursor.blockLength())
      for (let left = count; left > 0; left--) {
        const key = cursor.string();
        items[key] = readItem(cursor, depth);
      }
    return items;
  };
}

function scalarReader(writer: ScalarType, reader: ScalarType): Read {
  if (writer.kind === 'fixed' && reader.kind === 'fixed' && writer.size !== reader.size)
    throw new Error(`${writer.size} fixed bytes cannot be read as ${reader.size}`);
  // Strings and bytes have the same encoding, so the reader's kind decides between them.
  const isText = writer.kind === 'string' || writer.kind === 'bytes';
  const type = isText ? reader : writer;
  const read = type.kind === 'fixed' ? (cursor: AvroCursor) => cursor.slice(type.size) : PRIMITIVE_READERS[type.kind];
  const convert = conversionTo(reader);
  return convert ? (cursor) => convert(read(cursor)) : read;
}

/**
 * A topic may hold several kinds of event. A record with another name is accepted only if it has all the reader's
 * fields, since defaults alone would turn any event into an example.
 */
function isAnotherKind(writer: AvroType, reader: AvroType): writer is RecordType {
  if (writer.kind !== 'record' || reader.kind !== 'record' || namesMatch(writer, reader)) return false;
  return reader.fields.some((field) => !writtenField(writer, field));
}

/** Decodes records written with one schema. If a `reader` schema is given, they are converted to that schema. */
export class AvroDecoder {
  private readonly read: Read;

  constructor(
    writer: AvroType,
    private readonly maxDepth: number,
    reader: AvroType = writer,
  ) {
    try {
      this.read = isAnotherKind(writer, reader)
        ? failing(malformed(`the record is of the type ${writer.name}, which input.schema does not describe`))
        : new Resolver().resolve(writer, reader);
    } catch (error) {
      throw reader === writer ? error : new Error(`input.schema does not fit it: ${messageOf(error)}`);
    }
  }

  /** Decodes the record that starts at `at`, and returns it with its end offset. */
  next(bytes: Buffer, at: number): { value: unknown; offset: number } {
    const cursor = new AvroCursor(bytes, at);
    const value = this.read(cursor, this.maxDepth);
    return { value, offset: cursor.at };
  }

  readonly decode = (record: Buffer): unknown => {
    const { value, offset } = this.next(record, 0);
    if (offset !== record.length) throw new Error('bytes are left over');
    return value;
  };
}
