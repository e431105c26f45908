// Walks an Avro record under its plan. ../avro.ts is the reference, and takes every record at which this gives up.
import { byteAt } from '../../assembly/bytes';
import { intAt, setInt } from '../../assembly/memory';
import { Node } from '../../assembly/nodes';
import {
  advance,
  ascend,
  at,
  checkedLength,
  descend,
  giveUp,
  moveTo,
  popTo,
  push,
  readShortVarint,
  readVarint,
  readZigzag,
  spend,
  unzigzag,
} from './cursor';
import { closeMap, openMap, putMapKey } from './maps';
import { closeList, closeObject, nextItem, openList, openObject, putKeyOf, putString } from './output';
import {
  AVRO_ARRAY,
  AVRO_BOOLEAN,
  AVRO_BYTES,
  AVRO_CHOICE,
  AVRO_DATE,
  AVRO_DECIMAL,
  AVRO_FLOAT_AS_DOUBLE,
  AVRO_INT,
  AVRO_MAP,
  AVRO_RECORD,
  AVRO_RECURSION,
  AVRO_REORDERED_RECORD,
  AVRO_STRING,
  AVRO_TIMESTAMP,
  DOUBLE,
  FLOAT,
  NO_SOURCE,
  STEP_BYTES,
  UNSUPPORTED,
  WRITTEN_SIZE,
  ZIGZAG_64,
} from './protocol';
import { MILLISECONDS_PER_DAY } from './spellings';
import { childOf, endOfChildren, Step } from './step';
import { putBoolean, putBytes, putConstant, putDecimal, putDouble, putFloat, putSigned, putTime } from './values';

function readCount(): i64 {
  return inline.always(unzigzag(readShortVarint()));
}

function readLength(): usize {
  return inline.always(checkedLength(readCount() as u64));
}

function readSize(step: Step): usize {
  return step.size === WRITTEN_SIZE ? readLength() : checkedLength(step.size as u64);
}

function readInt(): i64 {
  const value = inline.always(readZigzag());
  if (value !== (value as i32 as i64)) giveUp();
  return value;
}

/** Returns the number of items in the next block, or 0 at the end. A negative count is followed by a size. */
function readBlockLength(): u64 {
  const count = inline.always(readCount());
  if (count < 0) readVarint();
  return abs(count) as u64;
}

/** Returns the branch of a union, or the symbol of an enum. If there is none, it gives up and returns the step itself. */
function readChoice(step: Step): Step {
  const index = inline.always(readCount()) as u64;
  if (index < (step.childCount as u64)) return inline.always(childOf(step, index as usize));
  giveUp();
  return step;
}

function skipContents(step: Step): void {
  descend();
  if (step.operation === AVRO_RECORD) {
    for (let index: usize = 0; index < step.childCount && spend(1); index++) skip(childOf(step, index));
  } else {
    for (let count = readBlockLength(); count > 0 && spend(1); count = readBlockLength())
      for (; count > 0 && spend(1); count--) {
        if (step.operation === AVRO_MAP) advance(readLength());
        skip(childOf(step, 0));
      }
  }
  ascend();
}

/** Moves past a value. The step must read it with the writer's own type. */
function skip(step: Step): void {
  const operation = step.operation;
  if (operation === AVRO_STRING) advance(readLength());
  else if (operation === AVRO_BYTES || operation === AVRO_DECIMAL) advance(readSize(step));
  else if (operation === AVRO_BOOLEAN) advance(1);
  else if (operation === FLOAT) advance(4);
  else if (operation === DOUBLE) advance(8);
  else if (operation === AVRO_INT || operation === ZIGZAG_64) readVarint();
  else if (operation === AVRO_DATE || operation === AVRO_TIMESTAMP) readVarint();
  else if (operation === AVRO_RECORD || operation === AVRO_ARRAY || operation === AVRO_MAP) skipContents(step);
  else if (operation === AVRO_RECURSION) skip(childOf(step, 0));
  else if (operation === UNSUPPORTED) giveUp();
  else if (operation === AVRO_CHOICE) {
    const branch = readChoice(step);
    if (spend(1)) skip(branch);
  }
}

function walkRecord(step: Step, node: Node): void {
  inline.always(openObject(node));
  const stop = endOfChildren(step);
  for (let address = step.children; address < stop; address += STEP_BYTES) {
    const field = changetype<Step>(address);
    if (field.keyLength) inline.always(walkAvro(field, inline.always(putKeyOf(node, field))));
    else skip(field);
  }
  inline.always(closeObject());
}

/** Finds where each written field starts, and then reads the fields in the reader's order. */
function walkReorderedRecord(step: Step, node: Node): void {
  openObject(node);
  const starts = push(step.childCount);
  for (let index: usize = 0; index < step.childCount && spend(1); index++) {
    setInt(starts, index, at);
    skip(childOf(step, index));
  }
  const recordEnd = at;
  for (let index: usize = 0; index < step.other.childCount && spend(1); index++) {
    const member = childOf(step.other, index);
    if (member.number !== NO_SOURCE) moveTo(intAt(starts, member.number));
    walkAvro(childOf(member, 0), putKeyOf(node, member));
  }
  moveTo(recordEnd);
  popTo(starts);
  closeObject();
}

function walkArray(step: Step, node: Node): void {
  const itemStep = childOf(step, 0);
  let item = openList(node);
  for (let count = readBlockLength(); count > 0 && spend(1); count = readBlockLength())
    for (; count > 0 && inline.always(spend(1)); count--) {
      walkAvro(itemStep, item);
      item = inline.always(nextItem(node, item));
    }
  closeList();
}

function walkMap(step: Step, node: Node): void {
  const map = openMap(node);
  for (let count = readBlockLength(); count > 0 && spend(1); count = readBlockLength())
    for (; count > 0 && spend(1); count--) {
      const length = readLength();
      walkAvro(childOf(step, 0), putMapKey(map, node, advance(length), length));
    }
  closeMap(map);
}

function walkBytes(step: Step, node: Node): void {
  const length = readSize(step);
  if (step.operation === AVRO_DECIMAL) putDecimal(node, advance(length), length, step.number);
  else putBytes(node, advance(length), length);
}

export function walkAvro(written: Step, node: Node): void {
  const step = written.operation === AVRO_CHOICE ? readChoice(written) : written;
  switch (step.operation) {
    case AVRO_STRING: {
      const length = inline.always(readLength());
      inline.always(putString(node, inline.always(advance(length)), length));
      break;
    }
    case AVRO_INT:
      inline.always(putSigned(node, readInt()));
      break;
    case ZIGZAG_64:
      putSigned(node, readZigzag());
      break;
    case DOUBLE:
      inline.always(putDouble(node, load<f64>(advance(8))));
      break;
    case FLOAT:
      putFloat(node, load<f32>(advance(4)));
      break;
    case AVRO_FLOAT_AS_DOUBLE:
      putDouble(node, load<f32>(advance(4)));
      break;
    case AVRO_BOOLEAN:
      putBoolean(node, byteAt(advance(1)) !== 0);
      break;
    case AVRO_TIMESTAMP:
      putTime(node, (readZigzag() as f64) / (step.number as f64));
      break;
    case AVRO_DATE:
      putTime(node, (readZigzag() as f64) * (MILLISECONDS_PER_DAY as f64));
      break;
    case AVRO_BYTES:
    case AVRO_DECIMAL:
      walkBytes(step, node);
      break;
    case AVRO_RECORD:
      walkRecord(step, node);
      break;
    case AVRO_REORDERED_RECORD:
      walkReorderedRecord(step, node);
      break;
    case AVRO_RECURSION:
      walkAvro(childOf(step, 0), node);
      break;
    case AVRO_ARRAY:
      walkArray(step, node);
      break;
    case AVRO_MAP:
      walkMap(step, node);
      break;
    case AVRO_CHOICE:
      // This is an enum in a union. A union in a union is left to the host.
      if (spend(1)) putConstant(readChoice(step), node);
      break;
    default:
      putConstant(step, node);
  }
}
