// Walks a Protobuf message under its plan. ../protobuf.ts is the reference, and takes every record at which this gives up.
import { byteAt } from '../../assembly/bytes';
import { Node } from '../../assembly/nodes';
import { writeSigned } from '../../formats/assembly/text';
import { advance, at, end, endAt, giveUp, isWalking, moveTo, popTo, spend } from './cursor';
import { closeMap, openMap, putMapKey } from './maps';
import { closeList, closeObject, nextItem, openList, openObject, putKeyOf, putString } from './output';
import {
  enterValue,
  findFields,
  placeOf,
  readLength,
  readShortVarint32,
  readVarint32,
  seekField,
  skipValue,
} from './protobuf-fields';
import { integerAt, walkDecimal, walkOrderedTimestamp, walkScalar, walkTimestamp } from './protobuf-scalars';
import {
  BOOL,
  DECIMAL,
  DOUBLE,
  INT_32,
  LENGTH_WIRE,
  MAP,
  MESSAGE,
  OMITTED,
  ORDERED_MESSAGE,
  REPEATED,
  STEP_BYTES,
  STRING,
  TIMESTAMP,
  WRAPPER,
} from './protocol';
import { childOf, endOfChildren, Step } from './step';
import { putBoolean, putConstant, putDouble, putSigned } from './values';

/** The digits of a map's integer key. */
const KEY_DIGITS = memory.data(64);
/** No field has this number. */
const AFTER_ALL_FIELDS: u32 = 1 << 29;

let expectsOrder = false;

/**
 * Moves past the next tag of a list or a map, and returns it, or 0 after the last. The field reaches `stop`, and other
 * fields may lie between. If `stop` is 0, it reaches the first other field.
 */
function nextTagOf(field: Step, stop: usize): u32 {
  const limit = stop ? stop : end;
  while (at < limit && inline.always(spend(1))) {
    const tagStart = at;
    const tag = inline.always(readShortVarint32());
    if (tag >> 3 === field.tag >> 3) return tag;
    if (!stop) {
      moveTo(tagStart);
      break;
    }
    skipValue(tag);
  }
  return 0;
}

/** Any list of scalars may be packed, whatever its schema says, and may come in several parts. */
function walkRepeated(field: Step, node: Node, stop: usize): void {
  const itemStep = childOf(field, 0);
  let item = openList(node);
  for (let tag = nextTagOf(field, stop); tag; tag = inline.always(nextTagOf(field, stop))) {
    if (tag === field.tag) {
      inline.always(walkValue(itemStep, item));
      item = inline.always(nextItem(node, item));
    } else if (tag === ((field.tag & ~7) | LENGTH_WIRE)) {
      const outerEnd = enterValue();
      for (; at < end && spend(1); item = nextItem(node, item)) walkValue(itemStep, item);
      endAt(outerEnd);
    } else giveUp();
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
  for (let tag = nextTagOf(field, stop); tag; tag = nextTagOf(field, stop)) {
    if (tag === field.tag) {
      const outerEnd = enterValue();
      walkEntry(field, map, node);
      moveTo(end);
      endAt(outerEnd);
    } else giveUp();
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

function putAbsent(field: Step, parent: Node): void {
  if (field.other.operation !== OMITTED) putConstant(field.other, putKeyOf(parent, field));
}

function walkField(field: Step, parent: Node, start: usize, stop: usize): void {
  const node = putKeyOf(parent, field);
  moveTo(start);
  if (field.operation === REPEATED) walkRepeated(field, node, stop);
  else if (field.operation === MAP) walkMap(field, node, stop);
  else walkValue(field, node);
}

function walkPlacedFields(step: Step, node: Node, places: usize): void {
  openObject(node);
  for (let index: usize = 0; index < step.childCount && spend(1); index++) {
    const place = placeOf(places, index);
    if (place.start) walkField(childOf(step, index), node, place.start, place.end);
    else putAbsent(childOf(step, index), node);
  }
  closeObject();
}

/** Walks a field of an ordered message, in every case but that of a single value under a tag of one byte. */
function walkSoughtField(field: Step, parent: Node, previous: u32): void {
  const number = field.tag >> 3;
  if (!inline.always(seekField(previous, number))) putAbsent(field, parent);
  else if (field.operation === REPEATED || field.operation === MAP) walkField(field, parent, at, 0);
  else if (readShortVarint32() === field.tag) walkField(field, parent, at, 0);
  else giveUp();
}

/** Walks a message in one pass, which works if both its schema and its bytes have the fields in the order of their numbers. */
function walkOrderedFields(step: Step, node: Node): void {
  inline.always(openObject(node));
  const stop = endOfChildren(step);
  let previous: u32 = 0;
  for (let address = step.children; address < stop; address += STEP_BYTES) {
    const field = changetype<Step>(address);
    const start = at;
    if (u32((byteAt(start) as i32) === field.number) & u32(start < end)) {
      moveTo(start + 1);
      inline.always(walkValue(field, inline.always(putKeyOf(node, field))));
    } else walkSoughtField(field, node, previous);
    previous = field.tag >> 3;
  }
  if (at < end) seekField(previous, AFTER_ALL_FIELDS);
  inline.always(closeObject());
}

/** Walks a message that reaches the cursor's end. Its fields are put in the order of its schema. */
function walkMessage(step: Step, node: Node): void {
  if (expectsOrder && step.operation === ORDERED_MESSAGE) {
    walkOrderedFields(step, node);
    return;
  }
  if (expectsOrder && step.operation === TIMESTAMP) {
    walkOrderedTimestamp(step, node);
    return;
  }
  const places = findFields(step);
  if (!isWalking()) return;
  if (step.operation === TIMESTAMP) walkTimestamp(step, node, places);
  else if (step.operation === DECIMAL) walkDecimal(step, node, places);
  else if (step.operation === WRAPPER) walkSingle(childOf(step, 0), node, placeOf(places, 0).start);
  else walkPlacedFields(step, node, places);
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
    case INT_32:
      inline.always(putSigned(node, readVarint32() as i32));
      break;
    case DOUBLE:
      inline.always(putDouble(node, load<f64>(advance(8))));
      break;
    case BOOL:
      putBoolean(node, inline.always(readShortVarint32()) !== 0);
      break;
    case MESSAGE:
    case ORDERED_MESSAGE:
    case WRAPPER:
    case TIMESTAMP:
    case DECIMAL: {
      const outerEnd = inline.always(enterValue());
      walkMessage(step, node);
      endAt(outerEnd);
      break;
    }
    default:
      walkScalar(step, node);
  }
}

/** With `inOrder`, the walk is faster, and gives up at a message whose fields were written in an unusual order. */
export function walkProtobuf(step: Step, root: Node, inOrder: bool): void {
  expectsOrder = inOrder;
  walkMessage(step, root);
}
