// Finds the fields of a Protobuf message, which may come in any order, and reads the numbers that frame them.
import { byteAt } from '../../assembly/bytes';
import {
  advance,
  at,
  checkedLength,
  end,
  endAt,
  giveUp,
  isWalking,
  moveTo,
  push,
  readShortVarint,
  readVarint,
  spend,
} from './cursor';
import { FIXED_32_WIRE, FIXED_64_WIRE, LENGTH_WIRE, MAP, REPEATED, VARINT_WIRE } from './protocol';
import { childOf, Step } from './step';

/** Where a field lies in its message. `start` is 0 if the field is absent. */
@unmanaged
class Place {
  /** The address of the value. For a list or a map, it is that of the first tag. */
  start: usize;
  /** The end of the last value. Other fields may lie between. */
  end: usize;
}

export function placeOf(places: usize, index: usize): Place {
  return changetype<Place>(places + index * offsetof<Place>());
}

/** protobufjs reads such a number only from up to five bytes, or from the ten that a negative one takes. */
export function readVarint32(): u32 {
  const start = at;
  const value = inline.always(readVarint());
  const length = at - start;
  if (u32(length > 5) & u32(length < 10)) giveUp();
  return value as u32;
}

/** Reads such a number if it usually takes one byte, as a tag or a length does. */
export function readShortVarint32(): u32 {
  return byteAt(at) < 128 ? (inline.always(readShortVarint()) as u32) : readVarint32();
}

export function readLength(): usize {
  return inline.always(checkedLength(readShortVarint32()));
}

/** Narrows the cursor to a value that has a length. It returns the former end, for `endAt`. */
export function enterValue(): usize {
  const outerEnd = end;
  const length = inline.always(readLength());
  endAt(at + length);
  return outerEnd;
}

/** Groups are left to the host. */
export function skipValue(tag: u32): void {
  const wire = tag & 7;
  if (wire === LENGTH_WIRE) inline.always(advance(inline.always(readLength())));
  else if (wire === VARINT_WIRE) inline.always(readVarint());
  else if (wire === FIXED_64_WIRE) inline.always(advance(8));
  else if (wire === FIXED_32_WIRE) advance(4);
  else giveUp();
}

/** Returns the index of a tag's field, or the number of fields. Writers keep an order, so the search starts at `from`. */
function searchField(message: Step, tag: u32, from: usize): usize {
  const count = message.childCount;
  let index = from;
  for (let tried: usize = 0; tried < count && spend(1); tried++, index++) {
    if (index >= count) index = 0;
    if (childOf(message, index).tag >> 3 === tag >> 3) return index;
  }
  return count;
}

/** Reads up to the cursor's end, and returns each field's place on the stack. Use them only if the walk goes on. */
export function findFields(message: Step): usize {
  const count = message.childCount;
  const places = inline.always(push(2 * count));
  if (!isWalking()) return places;
  for (let index: usize = 0; index < count; index++) inline.always(placeOf(places, index)).start = 0;
  let expected: usize = 0;
  while (at < end && inline.always(spend(1))) {
    const tagStart = at;
    const tag = inline.always(readShortVarint32());
    const valueStart = at;
    inline.always(skipValue(tag));
    let index = expected;
    if (index >= count || inline.always(childOf(message, index)).tag !== tag) index = searchField(message, tag, index);
    if (index === count) continue;
    const field = inline.always(childOf(message, index));
    const place = inline.always(placeOf(places, index));
    place.end = at;
    if (field.operation === REPEATED || field.operation === MAP) {
      if (!place.start) place.start = tagStart;
      expected = index;
    } else {
      // A single field that is written twice, or with another wire type, is rare.
      if (place.start || field.tag !== tag) giveUp();
      place.start = valueStart;
      expected = index + 1;
    }
  }
  return places;
}

/**
 * Moves to the tag of a field, in a message whose fields are in the order of their numbers. It skips the unknown fields
 * after `previous`, and returns false if the field is absent. It gives up if the order is another.
 */
export function seekField(previous: u32, number: u32): bool {
  while (at < end && spend(1)) {
    const tagStart = at;
    const tag = inline.always(readShortVarint32());
    if (tag >> 3 >= number) {
      moveTo(tagStart);
      return tag >> 3 === number;
    }
    if (tag >> 3 <= previous) giveUp();
    skipValue(tag);
  }
  return false;
}
