// The operations of a plan's steps. The kernel and its host both compile this file, and ../plan.ts explains plans.

/** The record is left to the host. */
export const UNSUPPORTED = 0;

// Constants read no bytes. They are defaults, the symbols of enums, and the values of absent fields.
export const NULL = 1;
/** `text` is a number or a boolean. */
export const BARE_CONSTANT = 2;
export const STRING_CONSTANT = 3;
export const OBJECT_CONSTANT = 4;
export const LIST_CONSTANT = 5;
/** The field is left out. */
export const OMITTED = 6;

// Both formats encode these alike.
export const FLOAT = 7;
export const DOUBLE = 8;
export const ZIGZAG_64 = 9;

// Avro.
export const AVRO_BOOLEAN = 10;
export const AVRO_INT = 11;
export const AVRO_FLOAT_AS_DOUBLE = 12;
export const AVRO_STRING = 13;
/** These two have a `size`, which is fixed or WRITTEN_SIZE. A decimal's `number` is its scale. */
export const AVRO_BYTES = 14;
export const AVRO_DECIMAL = 15;
export const AVRO_DATE = 16;
/** `number` is the count of units in a millisecond. */
export const AVRO_TIMESTAMP = 17;
/** A union or an enum: an index chooses one child. */
export const AVRO_CHOICE = 18;
export const AVRO_ARRAY = 19;
export const AVRO_MAP = 20;
/** A child without a key is a field that the reader's schema drops. */
export const AVRO_RECORD = 21;
/**
 * The children are the fields as they were written. Those of `other` are the reader's. Each of those has a key, the
 * `number` of its written field or NO_SOURCE, and one child that reads it.
 */
export const AVRO_REORDERED_RECORD = 22;
/** A record within itself. The one child reads it. */
export const AVRO_RECURSION = 23;

// Protobuf.
export const BOOL = 24;
export const INT_32 = 25;
export const UINT_32 = 26;
export const ZIGZAG_32 = 27;
export const INT_64 = 28;
export const UINT_64 = 29;
export const FIXED_32 = 30;
export const SIGNED_FIXED_32 = 31;
export const FIXED_64 = 32;
export const SIGNED_FIXED_64 = 33;
export const STRING = 34;
export const BYTES = 35;
/** Each child has the `number` that stands for it. */
export const ENUM = 36;
/**
 * The children of these five are fields. A field has a `tag`, which is also its `number` unless that is NO_SHORT_TAG.
 * `other` is its value if it is absent.
 */
export const MESSAGE = 37;
export const WRAPPER = 38;
export const TIMESTAMP = 39;
export const DECIMAL = 40;
export const MAP = 41;
/** The one child reads an item. */
export const REPEATED = 42;
/** A message whose fields are declared in the order of their numbers. */
export const ORDERED_MESSAGE = 43;

export const WRITTEN_SIZE = -1;
/** This marks a field that has only a default. */
export const NO_SOURCE = -1;
/** This marks a list, a map, or a field whose tag takes more than one byte. */
export const NO_SHORT_TAG = -1;

/** Protobuf's wire types, which are the last three bits of a tag. */
export const VARINT_WIRE = 0;
export const FIXED_64_WIRE = 1;
export const LENGTH_WIRE = 2;
export const FIXED_32_WIRE = 5;

/** The size of `Step` in step.ts. */
export const STEP_BYTES = 56;
