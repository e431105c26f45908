// Reads Protobuf's scalars, and the well-known messages that stand for one.
import { byteAt } from '../../assembly/bytes';
import { Node } from '../../assembly/nodes';
import { advance, at, end, giveUp, moveTo, readVarint, readZigzag, spend, unzigzag } from './cursor';
import { placeOf, readLength, readVarint32 } from './protobuf-fields';
import {
  BYTES,
  ENUM,
  FIXED_32,
  FIXED_64,
  FLOAT,
  INT_32,
  INT_64,
  SIGNED_FIXED_32,
  SIGNED_FIXED_64,
  UINT_32,
  UINT_64,
  ZIGZAG_32,
  ZIGZAG_64,
} from './protocol';
import { childOf, Step } from './step';
import { putBytes, putConstant, putDecimal, putFloat, putSigned, putTime, putUnsigned } from './values';

/** Reads an integer of any kind but an unsigned one of 64 bits. It gives up at another operation. */
function readInteger(operation: i32): i64 {
  if (operation === INT_32) return inline.always(readVarint32()) as i32;
  if (operation === INT_64) return inline.always(readVarint()) as i64;
  if (operation === UINT_32) return readVarint32();
  if (operation === ZIGZAG_64) return readZigzag();
  if (operation === FIXED_32) return load<u32>(advance(4));
  if (operation === SIGNED_FIXED_32) return load<i32>(advance(4));
  if (operation === SIGNED_FIXED_64) return load<i64>(advance(8));
  if (operation !== ZIGZAG_32) giveUp();
  return unzigzag(readVarint32());
}

/** An absent field is 0. */
export function integerAt(message: Step, places: usize, index: usize): i64 {
  const start = placeOf(places, index).start;
  if (!start) return 0;
  moveTo(start);
  return readInteger(childOf(message, index).operation);
}

/** Most enums count from 0, so a number is first tried as an index. One without a name stays a number. */
function walkEnum(step: Step, node: Node): void {
  const number = readVarint32() as i32;
  const isIndex = (number as usize) < step.childCount && childOf(step, number).number === number;
  let index = isIndex ? (number as usize) : 0;
  while (index < step.childCount && childOf(step, index).number !== number && spend(1)) index++;
  if (index < step.childCount) putConstant(childOf(step, index), node);
  else putSigned(node, number);
}

/** The fields are those of Confluent's decimal: its unscaled bytes, its precision and its scale. */
export function walkDecimal(step: Step, node: Node, places: usize): void {
  // The precision is not needed, but the host would reject a damaged one.
  integerAt(step, places, 1);
  const scale = integerAt(step, places, 2) as i32;
  const start = placeOf(places, 0).start;
  if (start) moveTo(start);
  const length = start ? readLength() : 0;
  if (length) putDecimal(node, at, length, scale);
  else putSigned(node, 0);
}

/** Reads an integer field if its tag is next, and otherwise returns 0. */
function readIfNext(field: Step): i64 {
  if (at === end || (byteAt(at) as i32) !== field.number) return 0;
  moveTo(at + 1);
  return readInteger(field.operation);
}

function putTimestamp(node: Node, seconds: i64, nanos: i64): void {
  putTime(node, (seconds as f64) * 1000 + (nanos as f64) / 1e6);
}

export function walkTimestamp(step: Step, node: Node, places: usize): void {
  putTimestamp(node, integerAt(step, places, 0), integerAt(step, places, 1));
}

/** Reads a timestamp in one pass, and gives up unless it is written in the usual way. */
export function walkOrderedTimestamp(step: Step, node: Node): void {
  putTimestamp(node, readIfNext(childOf(step, 0)), readIfNext(childOf(step, 1)));
  if (at < end) giveUp();
}

/** `walkValue` in protobuf.ts reads the most frequent kinds itself. */
export function walkScalar(step: Step, node: Node): void {
  switch (step.operation) {
    case FLOAT:
      putFloat(node, load<f32>(advance(4)));
      break;
    case UINT_64:
      putUnsigned(node, readVarint());
      break;
    case FIXED_64:
      putUnsigned(node, load<u64>(advance(8)));
      break;
    case ENUM:
      walkEnum(step, node);
      break;
    case BYTES: {
      const length = readLength();
      putBytes(node, advance(length), length);
      break;
    }
    default:
      putSigned(node, readInteger(step.operation));
  }
}
