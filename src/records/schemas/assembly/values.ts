// Puts the scalars and constants of both formats in the output.
import { QUOTE } from '../../assembly/bytes';
import { Node } from '../../assembly/nodes';
import { ACCEPTS_NAN, NUMBER, TIME } from '../../assembly/protocol';
import { FIRST_DAY, LAST_DAY } from '../../formats/assembly/days';
import { writeByte, writeSigned, writeUnsigned } from '../../formats/assembly/text';
import { giveUp, spend } from './cursor';
import {
  closeList,
  closeObject,
  hasRoom,
  isJson,
  needKey,
  nextItem,
  openList,
  openObject,
  out,
  putBare,
  putDecoded,
  putKeyOf,
  putNull,
  putString,
  putWritten,
} from './output';
import { BARE_CONSTANT, LIST_CONSTANT, NULL, OBJECT_CONSTANT, STRING_CONSTANT } from './protocol';
import { MILLISECONDS_PER_DAY, shortenFloat, writeBase64, writeInstant, writeNumber } from './spellings';
import { childOf, Step } from './step';

/** The bytes of "false", "true" and "NaN". */
const FALSE_TEXT = memory.data<u8>([102, 97, 108, 115, 101]);
const TRUE_TEXT = memory.data<u8>([116, 114, 117, 101]);
const NAN_TEXT = memory.data<u8>([78, 97, 78]);
/** The first instant of the year 1000. ../../assembly/times.ts leaves earlier ones to the host. */
const FIRST_PLAIN_TIME: f64 = -30_610_224_000_000;

/** Whether fractions and times may skip their text. They need it if one of them is listed in `input.missing`. */
let skipsText = false;

export function letValuesSkipText(isAllowed: bool): void {
  skipsText = isAllowed;
}

export function putBoolean(node: Node, value: bool): void {
  putBare(node, select<usize>(TRUE_TEXT, FALSE_TEXT, value), 5 - usize(value));
}

export function putSigned(node: Node, value: i64): void {
  if (!inline.always(hasRoom(0))) return;
  const end = value < 0 ? writeSigned(out, value) : inline.always(writeUnsigned(out, value));
  inline.always(putWritten(node, end));
}

export function putUnsigned(node: Node, value: u64): void {
  if (hasRoom(0)) putWritten(node, writeUnsigned(out, value));
}

function putNaN(node: Node): void {
  if (isJson) putBare(node, NAN_TEXT, 3);
  else if (node.flags & ACCEPTS_NAN) putNull(node);
  else giveUp();
}

/** A whole number may be a code, which is named by its digits. A fraction in a number column is only a quantity. */
export function putDouble(node: Node, value: f64): void {
  if (!inline.always(hasRoom(0))) return;
  if (isNaN(value)) putNaN(node);
  else if (!isJson && skipsText && node.role === NUMBER && trunc(value) !== value)
    inline.always(putDecoded(node, value));
  else if (Number.isFinite(value)) putWritten(node, writeNumber(out, value));
  else giveUp();
}

export function putFloat(node: Node, value: f32): void {
  putDouble(node, shortenFloat(value));
}

/** Starts a string that needs no escapes, and returns where its text goes. */
function openQuote(node: Node): usize {
  needKey(node);
  return isJson ? writeByte(out, QUOTE) : out;
}

function closeQuote(node: Node, end: usize): void {
  putWritten(node, isJson ? writeByte(end, QUOTE) : end);
}

export function putTime(node: Node, milliseconds: f64): void {
  const time = trunc(milliseconds);
  const hasFourDigitYear =
    time >= ((FIRST_DAY * MILLISECONDS_PER_DAY) as f64) && time < (((LAST_DAY + 1) * MILLISECONDS_PER_DAY) as f64);
  if (!hasFourDigitYear || !hasRoom(0)) giveUp();
  else if (!isJson && skipsText && node.role === TIME && time >= FIRST_PLAIN_TIME) putDecoded(node, time);
  else closeQuote(node, writeInstant(openQuote(node), time as i64));
}

export function putBytes(node: Node, start: usize, length: usize): void {
  if (hasRoom(2 * length)) closeQuote(node, writeBase64(openQuote(node), start, length));
}

/** `decimalOf` in ../avro-values.ts takes no longer decimal. */
const MAX_DECIMAL_BYTES: usize = 64;
/** The bytes of "e-", in little-endian order. */
const NEGATIVE_EXPONENT: u16 = 0x2d65;

/** Puts a decimal whose unscaled value is in big-endian two's complement, if that value fits in 64 bits. */
export function putDecimal(node: Node, start: usize, length: usize, scale: i32): void {
  if (length === 0 || length > MAX_DECIMAL_BYTES || !hasRoom(0)) {
    giveUp();
    return;
  }
  let unscaled = load<i8>(start) as i64;
  for (let at = start + 1; at < start + length; at++) {
    if ((unscaled << 8) >> 8 !== unscaled) giveUp();
    unscaled = (unscaled << 8) | (load<u8>(at) as i64);
  }
  const end = writeSigned(out, unscaled);
  store<u16>(end, NEGATIVE_EXPONENT);
  putWritten(node, writeUnsigned(end + 1 + usize(scale >= 0), abs(scale as i64) as u64));
}

function putConstantObject(step: Step, node: Node): void {
  openObject(node);
  for (let index: usize = 0; index < step.childCount && spend(1); index++) {
    const field = childOf(step, index);
    putConstant(field, putKeyOf(node, field));
  }
  closeObject();
}

function putConstantList(step: Step, node: Node): void {
  let item = openList(node);
  for (let index: usize = 0; index < step.childCount && spend(1); index++) {
    putConstant(childOf(step, index), item);
    item = nextItem(node, item);
  }
  closeList();
}

/** It gives up at a step that is no constant. */
export function putConstant(step: Step, node: Node): void {
  const operation = step.operation;
  if (operation === NULL) putNull(node);
  else if (operation === STRING_CONSTANT) putString(node, step.text, step.textLength);
  else if (operation === BARE_CONSTANT) putBare(node, step.text, step.textLength);
  else if (operation === LIST_CONSTANT) putConstantList(step, node);
  else if (operation === OBJECT_CONSTANT) putConstantObject(step, node);
  else giveUp();
}
