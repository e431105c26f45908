import { messageOf } from '../../base/errors.js';
import { malformed } from '../rejection.js';
import { AVRO_CHOICE, AVRO_RECURSION } from './assembly/protocol.js';
import { recordStep } from './avro-plan.js';
import { arrayReader, descend, enumReader, failing, mapReader, type Reader, scalarReader } from './avro-readers.js';
import type { AvroField, AvroType, EnumType, RecordType, ScalarType } from './avro-schema.js';
import { AvroCursor, defaultOf } from './avro-values.js';
import { constantStep, type Plan, type SchemaDecoder, type Step, UNSUPPORTED } from './plan.js';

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

/** The reader of a record type. While its fields are being resolved, only `recursive` can be used. */
interface SharedRecord {
  recursive: Reader;
  resolved?: Reader;
  error?: unknown;
}

/**
 * Resolves a writer's schema against a reader's schema, by the rules of Avro's Java library. It throws if no record
 * could be read. If the reader is missing only a union branch or a symbol, only the records that use it fail.
 */
class Resolver {
  /** Caches record readers by the writer's and the reader's type, since a record type may be recursive. */
  private readonly records = new Map<RecordType, Map<RecordType, SharedRecord>>();

  resolve(writer: AvroType, reader: AvroType): Reader {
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

  private fromUnion(branches: AvroType[], reader: AvroType, isSame: boolean): Reader {
    const errors: unknown[] = [];
    const readers = branches.map((branch) => {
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
    return {
      step: { operation: AVRO_CHOICE, children: readers.map(({ step }) => step) },
      read(cursor, depthLeft) {
        const branch = readers[cursor.int()];
        if (!branch) throw new Error('a union has no such branch');
        return branch.read(cursor, depthLeft);
      },
    };
  }

  private intoUnion(writer: AvroType, branches: AvroType[]): Reader {
    const sameKind = branches.filter(({ kind }) => kind === writer.kind);
    const best =
      sameKind.find((branch) => 'name' in branch && 'name' in writer && branch.name === writer.name) ??
      sameKind.find((branch) => namesMatch(writer, branch)) ??
      sameKind.at(0) ??
      branches.find(({ kind }) => PROMOTIONS[writer.kind]?.includes(kind));
    if (!best) throw new Error(`${writer.kind} cannot be read as ${branches.map(({ kind }) => kind).join(' or ')}`);
    return this.resolve(writer, best);
  }

  private sharedRecord(writer: RecordType, reader: RecordType): Reader {
    const byReader = this.records.get(writer) ?? new Map<RecordType, SharedRecord>();
    this.records.set(writer, byReader);
    const shared = byReader.get(reader) ?? this.addRecord(writer, reader, byReader);
    if (shared.error) throw shared.error;
    return shared.resolved ?? shared.recursive;
  }

  private addRecord(writer: RecordType, reader: RecordType, byReader: Map<RecordType, SharedRecord>): SharedRecord {
    const children: Step[] = [];
    const shared: SharedRecord = {
      recursive: {
        step: { operation: AVRO_RECURSION, children },
        read: (cursor, depthLeft) => (shared.resolved as Reader).read(cursor, depthLeft),
      },
    };
    byReader.set(reader, shared);
    try {
      shared.resolved = this.record(writer, reader);
    } catch (error) {
      shared.error = error;
      shared.resolved = failing(error);
    }
    children.push(shared.resolved.step);
    return shared;
  }

  private record(writer: RecordType, reader: RecordType): Reader {
    const sources = reader.fields.map((field) => writtenField(writer, field));
    const defaults = new Map<string, unknown>();
    for (const [index, field] of reader.fields.entries()) {
      if (!sources[index] && field.default === undefined)
        throw new Error(`the field ${field.name} is not written, and has no default`);
      // A default that does not fit its own type counts as a missing value.
      defaults.set(field.name, sources[index] ? null : (defaultOf(field.type, field.default) ?? null));
    }
    const written = writer.fields.map((field) => {
      const targets = reader.fields.filter((_, index) => sources[index] === field);
      return {
        targets: targets.map(({ name, type }) => ({ name, ...this.field(field, type) })),
        drop: targets.length === 0 ? this.resolve(field.type, field.type).read : undefined,
      };
    });
    const planned = reader.fields.map(({ name }, index) => {
      const source = writer.fields.indexOf(sources[index] as AvroField);
      const target = written[source]?.targets.find((field) => field.name === name);
      return { key: name, source, step: target?.step ?? constantStep(defaults.get(name)) };
    });
    return {
      step: recordStep(planned, written.length, (source) => this.skipping(writer.fields[source].type)),
      read(cursor, depthLeft) {
        const depth = descend(depthLeft);
        const recordStart = cursor.at;
        const values = new Map(defaults);
        for (const { targets, drop } of written) {
          const fieldStart = cursor.at;
          drop?.(cursor, DROPPED_FIELD_DEPTH);
          for (const { name, read } of targets) {
            cursor.at = fieldStart;
            values.set(name, read(cursor, depth));
          }
        }
        if (cursor.at === recordStart) cursor.countItems(1);
        return values;
      },
    };
  }

  /** A type that cannot read itself, since two of its fields have one name, may still fit the reader's type. */
  private skipping(type: AvroType): Step {
    try {
      return this.resolve(type, type).step;
    } catch {
      return UNSUPPORTED;
    }
  }

  private field(written: AvroField, type: AvroType): Reader {
    try {
      return this.resolve(written.type, type);
    } catch (error) {
      throw new Error(`in the field ${written.name}, ${messageOf(error)}`);
    }
  }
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
export class AvroDecoder implements SchemaDecoder {
  readonly plan: Plan;
  private readonly reader: Reader;

  constructor(
    writer: AvroType,
    private readonly maxDepth: number,
    reader: AvroType = writer,
  ) {
    try {
      this.reader = isAnotherKind(writer, reader)
        ? failing(malformed(`the record is of the type ${writer.name}, which input.schema does not describe`))
        : new Resolver().resolve(writer, reader);
    } catch (error) {
      throw reader === writer ? error : new Error(`input.schema does not fit it: ${messageOf(error)}`);
    }
    this.plan = { root: this.reader.step, prefixBytes: 0, maxDepth };
  }

  readonly findPlan = (): Plan => this.plan;

  /** Decodes the record that starts at `at`, and returns it with its end offset. */
  next(bytes: Buffer, at: number): { value: unknown; offset: number } {
    const cursor = new AvroCursor(bytes, at);
    const value = this.reader.read(cursor, this.maxDepth);
    return { value, offset: cursor.at };
  }

  readonly decode = (record: Buffer): unknown => {
    const { value, offset } = this.next(record, 0);
    if (offset !== record.length) throw new Error('bytes are left over');
    return value;
  };
}
