// Recognises text that is valid UTF-8 and that NFC would not change, which is nearly all text. The kernel has no
// Unicode tables. The host fills in `characters`, a block at a time, when the kernel has met one that is unclassified.
import { byteAt } from './bytes';
import { characters } from './memory';
import { CLASSIFIED_CHARACTERS, UNCLASSIFIED } from './protocol';

/** The smallest code point that needs each number of bytes. A longer spelling is invalid. */
const SMALLEST_OF_LENGTH = memory.data<u32>([0, 0, 0x80, 0x800, 0x10000]);

let unclassified: u32 = 0;

/** Returns the latest character that was unclassified, or 0, and forgets it. */
export function takeUnclassified(): u32 {
  const character = unclassified;
  unclassified = 0;
  return character;
}

/** Returns the address of the first byte beyond ASCII, or one from `end` on. */
export function skipAscii(start: usize, end: usize): usize {
  let at = start;
  for (; at < end; at += 32) {
    const found = i8x16.bitmask(v128.load(at)) | (i8x16.bitmask(v128.load(at, 16)) << 16);
    if (found) return at + (ctz(found) as usize);
  }
  return at;
}

/** Whether text is valid UTF-8, and has no character of a class above `worstClass`. */
export function isStableText(start: usize, end: usize, worstClass: u32): bool {
  for (let at = inline.always(skipAscii(start, end)); at < end; at = inline.always(skipAscii(at, end))) {
    const length = clz(~(byteAt(at) << 24)) as usize;
    if (length < 2 || length > 4 || at + length > end) return false;
    let character = byteAt(at) & (0x7f >> (length as u32));
    const next = at + length;
    for (at++; at < next; at++) {
      if (byteAt(at) >> 6 !== 2) return false;
      character = (character << 6) | (byteAt(at) & 63);
    }
    if (character < load<u32>(length << 2, SMALLEST_OF_LENGTH)) return false;
    if (character >= (CLASSIFIED_CHARACTERS as u32)) return false;
    const found = byteAt(characters + character);
    if (found === UNCLASSIFIED) unclassified = character;
    if (found === UNCLASSIFIED || found > worstClass) return false;
  }
  return true;
}

/** Writes a character as UTF-8, and returns where it ends. */
export function writeCharacter(at: usize, character: u32): usize {
  if (character < 0x80) {
    store<u8>(at, character);
    return at + 1;
  }
  const length: u32 = character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
  store<u8>(at, (0xff00 >> length) | (character >> (6 * (length - 1))));
  for (let index: u32 = 1; index < length; index++)
    store<u8>(at + index, 0x80 | ((character >> (6 * (length - 1 - index))) & 63));
  return at + length;
}
