import protobuf from 'protobufjs';
import * as op from './assembly/protocol.js';
import { constantStep, type Step, UNSUPPORTED } from './plan.js';

/** The TypeScript decoder's part in a plan. It says what absent fields give, so that the two cannot disagree. */
export interface AbsentValues {
  /** Returns the values of a message that has no bytes. */
  ofMessage(type: protobuf.Type): unknown;
  /** Converts what protobufjs holds for one value of a field. */
  ofField(field: protobuf.FieldBase, value: unknown): unknown;
}

const SCALAR_OPERATIONS: Record<string, number> = {
  double: op.DOUBLE,
  float: op.FLOAT,
  int32: op.INT_32,
  uint32: op.UINT_32,
  sint32: op.ZIGZAG_32,
  fixed32: op.FIXED_32,
  sfixed32: op.SIGNED_FIXED_32,
  int64: op.INT_64,
  uint64: op.UINT_64,
  sint64: op.ZIGZAG_64,
  fixed64: op.FIXED_64,
  sfixed64: op.SIGNED_FIXED_64,
  bool: op.BOOL,
  string: op.STRING,
  bytes: op.BYTES,
};

/** The well-known messages that the kernel converts. A schema may bring its own copy, so their fields are checked. */
const CONVERTED: Record<string, { operation: number; fields: string } | undefined> = {
  '.google.protobuf.Timestamp': { operation: op.TIMESTAMP, fields: 'int64 seconds,int32 nanos' },
  '.confluent.type.Decimal': { operation: op.DECIMAL, fields: 'bytes value,uint32 precision,int32 scale' },
};
const WRAPPER_OR_STRUCT = /^\.google\.protobuf\.(\w*Value|Struct)$/;
const OMITTED: Step = { operation: op.OMITTED };
const LAST_SHORT_FIELD_NUMBER = 15;
const MAX_FIELD_NUMBER = 2 ** 29 - 1;

const tagOf = (id: number, wireType: number): number => (id << 3) | wireType;

function wireTypeOf({ type, resolvedType }: protobuf.FieldBase): number {
  if (resolvedType) return resolvedType instanceof protobuf.Enum ? op.VARINT_WIRE : op.LENGTH_WIRE;
  return protobuf.types.basic[type as keyof typeof protobuf.types.basic];
}

/** Whether a field has one value, which is zero if it is absent. */
const isPlain = (field: protobuf.Field): boolean =>
  !field.repeated && !field.map && !field.required && !field.delimited && field.getOption('default') === undefined;

/** protobufjs keeps fields as properties of an object, where some names already have a meaning. */
const isReadable = ({ name, id }: protobuf.Field): boolean =>
  !(name in protobuf.Message.prototype) && !name.startsWith('$') && id > 0 && id <= MAX_FIELD_NUMBER;

/** Compiles the messages of one schema into steps. It follows `Converter` in protobuf.ts. */
export class ProtobufPlanner {
  private readonly messages = new Map<protobuf.Type, Step>();
  private readonly enums = new Map<protobuf.Enum, Step[]>();
  /** Messages get their fields last, so that one may contain itself, and a long chain of them needs no deep recursion. */
  private readonly unfilled: (() => void)[] = [];
  private hasFailed = false;

  constructor(private readonly absent: AbsentValues) {}

  /** Returns undefined for a message that does not become an object of its fields. */
  rootOf(type: protobuf.Type): Step | undefined {
    if (this.hasFailed) return undefined;
    try {
      const step = this.message(type);
      while (this.unfilled.length > 0) this.unfilled.pop()?.();
      return step.operation === op.MESSAGE || step.operation === op.ORDERED_MESSAGE ? step : undefined;
    } catch {
      // The decoder cannot convert an empty message of this schema, and some steps now lack fields.
      this.hasFailed = true;
      return undefined;
    }
  }

  private message(type: protobuf.Type): Step {
    if (!this.messages.has(type)) this.messages.set(type, this.newMessage(type));
    return this.messages.get(type) as Step;
  }

  private newMessage(type: protobuf.Type): Step {
    const { fieldsArray: fields, fullName } = type;
    if (!fields.every(isReadable)) return UNSUPPORTED;
    const converted = CONVERTED[fullName];
    if (converted) {
      const declared = fields.map((field) => `${field.type} ${field.name}`).join();
      if (declared !== converted.fields || !fields.every(isPlain)) return UNSUPPORTED;
      return { operation: converted.operation, children: fields.map((field) => this.single(field)) };
    }
    if (WRAPPER_OR_STRUCT.test(fullName)) return this.wrapper(type);
    const children: Step[] = [];
    this.unfilled.push(() => {
      const values = this.absent.ofMessage(type) as Map<string, unknown>;
      for (const field of fields) {
        const whenAbsent = values.has(field.name) ? constantStep(values.get(field.name)) : OMITTED;
        children.push({ ...this.field(field), key: field.name, other: field.required ? UNSUPPORTED : whenAbsent });
      }
    });
    const isOrdered = fields.every(({ id }, index) => index === 0 || id > fields[index - 1].id);
    return { operation: isOrdered ? op.ORDERED_MESSAGE : op.MESSAGE, children };
  }

  private wrapper(type: protobuf.Type): Step {
    const [field, ...others] = type.fieldsArray;
    const isWrapper = /\w+Value$/.test(type.name) && field?.name === 'value' && others.length === 0;
    if (!isWrapper || !isPlain(field) || field.resolvedType) return UNSUPPORTED;
    const child = { ...this.single(field), other: constantStep(this.absent.ofMessage(type)) };
    return { operation: op.WRAPPER, children: [child] };
  }

  private field(field: protobuf.Field): Step {
    const { id, resolvedType } = field;
    const isEntryList = field.repeated && resolvedType?.getOption('map_entry');
    const framing = { tag: tagOf(id, op.LENGTH_WIRE), number: op.NO_SHORT_TAG };
    if (field.delimited) return { ...UNSUPPORTED, ...framing };
    if (field.map || isEntryList) {
      const children = field instanceof protobuf.MapField ? this.mapEntry(field) : this.listedEntry(field);
      return { ...framing, operation: children ? op.MAP : op.UNSUPPORTED, children };
    }
    const single = this.single(field);
    return field.repeated ? { ...framing, operation: op.REPEATED, children: [single], tag: single.tag } : single;
  }

  /** Returns the key and the value of a `map<K, V>`. protobufjs orders 64-bit keys in a way of its own. */
  private mapEntry(field: protobuf.MapField): Step[] | undefined {
    const { keyType, type, resolvedType } = field;
    if (keyType === 'bool' || keyType.includes('64')) return undefined;
    const keyWireType = protobuf.types.mapKey[keyType as keyof typeof protobuf.types.mapKey];
    const defaults = protobuf.types.defaults as Record<string, unknown>;
    const zero = defaults[resolvedType instanceof protobuf.Enum ? 'int32' : type];
    return [
      { operation: SCALAR_OPERATIONS[keyType], tag: tagOf(1, keyWireType) },
      { ...this.single(field, 2), other: constantStep(this.absent.ofField(field, zero)) },
    ];
  }

  /** Returns the key and the value of a map that is declared as a list of entries. */
  private listedEntry({ resolvedType: entry }: protobuf.Field): Step[] | undefined {
    if (!(entry instanceof protobuf.Type) || entry.fieldsArray.length !== 2) return undefined;
    const { 1: key, 2: value } = entry.fieldsById;
    if (![key, value].every((field) => field && isPlain(field) && isReadable(field))) return undefined;
    // protobufjs gives null for an absent scalar that is marked `optional`.
    if (key.defaultValue === null || (value.defaultValue === null && !value.resolvedType)) return undefined;
    if (key.resolvedType || !/string|int|fixed/.test(key.type)) return undefined;
    const zero = constantStep(this.absent.ofField(value, value.defaultValue));
    return [this.single(key), { ...this.single(value), other: zero }];
  }

  private single(field: protobuf.FieldBase, id = field.id): Step {
    const tag = tagOf(id, wireTypeOf(field));
    return { ...this.value(field), tag, number: id <= LAST_SHORT_FIELD_NUMBER ? tag : op.NO_SHORT_TAG };
  }

  private value({ type, resolvedType }: protobuf.FieldBase): Step {
    if (!resolvedType) return { operation: SCALAR_OPERATIONS[type] };
    if (resolvedType instanceof protobuf.Type) return this.message(resolvedType);
    if (!this.enums.has(resolvedType)) {
      const symbols = Object.entries(resolvedType.valuesById)
        .filter(([number]) => (Number(number) | 0) === Number(number))
        .map(([number, name]) => ({ ...constantStep(name), number: Number(number) }));
      this.enums.set(resolvedType, symbols);
    }
    return { operation: op.ENUM, children: this.enums.get(resolvedType) };
  }
}
