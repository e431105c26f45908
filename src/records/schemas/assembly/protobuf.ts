// Walks a Protobuf message under its plan. ../protobuf.ts is the reference, and takes every record at which this gives up.
import { Node } from '../../assembly/nodes';
import { writeSigned } from '../../formats/assembly/text';
import { advance, at, end, endAt, giveUp, isWalking, moveTo, popTo, readVarint, readZigzag, spend } from './cursor';
import { closeMap, openMap, putMapKey } from './maps';
import { closeList, closeObject, nextItem, openList, openObject, putKeyOf, putString } from './output';
import { enterValue, findFields, Place, placeOf, readLength, readVarint32, skipValue } from './protobuf-fields';
import {
  BOOL,
  BYTES,
  DECIMAL,
  DOUBLE,
  ENUM,
  FIXED_32,
  FIXED_64,
  FLOAT,
  INT_32,
  INT_64,
  LENGTH_WIRE,
  MAP,
  MESSAGE,
  OMITTED,
  REPEATED,
  SIGNED_FIXED_32,
  SIGNED_FIXED_64,
  STRING,
  TIMESTAMP,
  UINT_32,
  UINT_64,
  WRAPPER,
  ZIGZAG_32,
  ZIGZAG_64,
} from './protocol';
import { childOf, Step } from './step';
import {
  putBoolean,
  putBytes,
  putConstant,
  putDecimal,
  putDouble,
  putFloat,
  putSigned,
  putTime,
  putUnsigned,
} from './values';

/** The digits of a map's integer key. */
const KEY_DIGITS = memory.data(64);

/** Reads an integer of any kind but an unsigned one of 64 bits. It gives up at another operation. */
function readInteger(operation: i32): i64 {
  if (operation === INT_32) return inline.always(readVarint32()) as i32;
  if (operation === INT_64) return readVarint() as i64;
  if (operation === UINT_32) return readVarint32();
  if (operation === ZIGZAG_64) return readZigzag();
  if (operation === FIXED_32) return load<u32>(advance(4));
  if (operation === SIGNED_FIXED_32) return load<i32>(advance(4));
  if (operation === SIGNED_FIXED_64) return load<i64>(advance(8));
  if (operation !== ZIGZAG_32) giveUp();
  const zigzag = readVarint32();
  return ((zigzag >> 1) ^ (0 - (zigzag & 1))) as i32;
}

/** An absent field is 0. */
function integerAt(message: Step, places: usize, index: usize): i64 {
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

/** Any list of scalars may be packed, whatever its schema says, and may come in several parts. */
function walkRepeated(field: Step, node: Node, stop: usize): void {
  const itemStep = childOf(field, 0);
  let item = openList(node);
  while (at < stop && inline.always(spend(1))) {
    const tag = inline.always(readVarint32());
    if (tag === field.tag) {
      walkValue(itemStep, item);
      item = inline.always(nextItem(node, item));
    } else if (tag === ((field.tag & ~7) | LENGTH_WIRE)) {
      const outerEnd = enterValue();
      for (; at < end && spend(1); item = nextItem(node, item)) walkValue(itemStep, item);
      endAt(outerEnd);
    } else if (tag >> 3 === field.tag >> 3) giveUp();
    else skipValue(tag);
  }
  closeList();
}

/** The places of an entry lie on the stack where its key's hash goes, so they are read first. */
function walkEntry(field: Step, map: usize, node: Node): void {
  const places = findFields(field);
  if (!isWalking()) return;
  const valueStart = placeOf(places, 1).start;
  let key = KEY_DIGITS;
  let length: usize = 0;
  if (childOf(field, 0).operation !== STRING) length = writeSigned(key, integerAt(field, places, 0)) - key;
  else if (placeOf(places, 0).start) {
    moveTo(placeOf(places, 0).start);
    length = readLength();
    key = at;
  }
  popTo(places);
  walkSingle(childOf(field, 1), putMapKey(map, node, key, length), valueStart);
}

function walkMap(field: Step, node: Node, stop: usize): void {
  const map = openMap(node);
  while (at < stop && spend(1)) {
    const tag = readVarint32();
    if (tag === field.tag) {
      const outerEnd = enterValue();
      walkEntry(field, map, node);
      moveTo(end);
      endAt(outerEnd);
    } else if (tag >> 3 === field.tag >> 3) giveUp();
    else skipValue(tag);
  }
  closeMap(map);
}

/** Puts the value that starts here. If `start` is 0, it puts the field's value for when it is absent. */
function walkSingle(field: Step, node: Node, start: usize): void {
  if (start) {
    moveTo(start);
    walkValue(field, node);
  } else putConstant(field.other, node);
}

function walkField(field: Step, parent: Node, place: Place): void {
  if (!place.start) {
    if (field.other.operation !== OMITTED) putConstant(field.other, putKeyOf(parent, field));
    return;
  }
  const node = inline.always(putKeyOf(parent, field));
  moveTo(place.start);
  if (field.operation === REPEATED) walkRepeated(field, node, place.end);
  else if (field.operation === MAP) walkMap(field, node, place.end);
  else inline.always(walkValue(field, node));
}

/** The fields are those of Confluent's decimal: its unscaled bytes, its precision and its scale. */
function walkDecimal(step: Step, node: Node, places: usize): void {
  // The precision is not needed, but the host would reject a damaged one.
  integerAt(step, places, 1);
  const scale = integerAt(step, places, 2) as i32;
  const start = placeOf(places, 0).start;
  if (start) moveTo(start);
  const length = start ? readLength() : 0;
  if (length) putDecimal(node, at, length, scale);
  else putSigned(node, 0);
}

/** Walks a message that reaches the cursor's end. Its fields are put in the order of its schema. */
export function walkMessage(step: Step, node: Node): void {
  const places = findFields(step);
  if (!isWalking()) return;
  if (step.operation === MESSAGE) {
    inline.always(openObject(node));
    for (let index: usize = 0; index < step.childCount && inline.always(spend(1)); index++)
      inline.always(walkField(inline.always(childOf(step, index)), node, inline.always(placeOf(places, index))));
    inline.always(closeObject());
  } else if (step.operation === TIMESTAMP)
    putTime(node, (integerAt(step, places, 0) as f64) * 1000 + (integerAt(step, places, 1) as f64) / 1e6);
  else if (step.operation === DECIMAL) walkDecimal(step, node, places);
  else walkSingle(childOf(step, 0), node, placeOf(places, 0).start);
  popTo(places);
  moveTo(end);
}

function walkValue(step: Step, node: Node): void {
  switch (step.operation) {
    case STRING: {
      const length = inline.always(readLength());
      inline.always(putString(node, inline.always(advance(length)), length));
      break;
    }
    case DOUBLE:
      putDouble(node, load<f64>(inline.always(advance(8))));
      break;
    case FLOAT:
      putFloat(node, load<f32>(advance(4)));
      break;
    case BOOL:
      putBoolean(node, readVarint32() !== 0);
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
    case MESSAGE:
    case WRAPPER:
    case TIMESTAMP:
    case DECIMAL: {
      const outerEnd = inline.always(enterValue());
      walkMessage(step, node);
      endAt(outerEnd);
      break;
    }
    default:
      putSigned(node, readInteger(step.operation));
  }
}
