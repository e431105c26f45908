// The numbers that the kernel and its host (the TypeScript code) must agree on. Both compile this file.

/** The scanners. */
export const NO_FORMAT = 0;
export const JSON_FORMAT = 1;
export const DELIMITED_FORMAT = 2;
export const VW_FORMAT = 3;
export const LIBSVM_FORMAT = 4;
export const LIBFFM_FORMAT = 5;

/** A node's role, which says what its values give. The host encodes every value of a node with the first. */
export const FOR_HOST = 0;
export const IGNORED = 1;
export const CATEGORY = 2;
export const NUMBER = 3;
export const TIME = 4;
export const TEXT = 5;
export const BOOLEAN = 6;
export const WEIGHT = 7;
export const BASELINE = 8;
export const NUMERIC_LABEL = 9;
export const CLASS_LABEL = 10;

/** A node's flags. Most stand for a field of its column's `ValueReading`. */
export const HAS_CODES = 1 << 0;
export const HAS_BINS = 1 << 1;
export const HAS_STEPS = 1 << 2;
export const IS_RAW = 1 << 3;
export const DROPS_LEADING_ZEROS = 1 << 4;
export const DROPS_TRAILING_ZEROS = 1 << 5;
export const HAS_EPOCH_TIMES = 1 << 6;
export const ACCEPTS_NAN = 1 << 7;
export const HAS_DECIMAL_POINT = 1 << 8;
export const HAS_DECIMAL_COMMA = 1 << 9;
/** The host wants a cell for each list, or each object, under this key. */
export const REPORTS_LISTS = 1 << 10;
export const REPORTS_OBJECTS = 1 << 11;
/** A record that opens with this key may be an envelope, which only the host can open. */
export const MAY_OPEN_ENVELOPE = 1 << 12;
/** The host wants to see the values that the kernel has encoded, because expressions read them. */
export const REPORTS_VALUES = 1 << 13;

/** A cell with one of these in place of its length has no text, and goes to the host. */
export const UNREAD_VALUE = -1;
export const NULL_ITEM = -2;
export const NESTING = -3;
/** Such a cell holds a double in place of text: a fraction for a number column, or a time's epoch milliseconds. */
export const DECODED = -4;

/** What Unicode's NFC and JavaScript's `trim` may do to a character. The table starts with zeros. */
export const UNCLASSIFIED = 0;
export const STABLE = 1;
export const STABLE_SPACE = 2;
export const UNSTABLE = 3;

/** The families of features that a number or a time expands into. These facets are hashed into the keys. */
export const MAGNITUDE = 1;
export const AMOUNT = 2;
export const STEP = 3;
export const HOUR = 4;
export const WEEKDAY = 5;

/** Standardised numbers are clipped at this many standard deviations. */
export const MAX_DEVIATIONS = 4;
/** Integers up to this each have a magnitude bin to themselves. */
export const LARGEST_LONE_INTEGER = 3;
/** The largest size of a feature's value, and of a label. */
export const MAX_VALUE = 1e30;
export const MAX_WEIGHT = 1e9;

/** A longer record is left to the host. The kernel's arrays therefore need no checks of their capacity. */
export const MAX_SCANNED_BYTES = 1 << 20;
export const MAX_CROSSES = 1000;
/** The kernel's table of characters ends here, after the emoji. */
export const CLASSIFIED_CHARACTERS = 0x20000;
