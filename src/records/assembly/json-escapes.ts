// Resolves the escapes of a JSON string. Python escapes every character beyond ASCII, and PHP every slash.
import { BACKSLASH, byteAt, CR, isDigit, LF, LOWER_CASE, QUOTE, SLASH, TAB, ZERO } from './bytes';
import { writeCharacter } from './unicode';

const LETTER_A: u32 = 97;
const LETTER_N: u32 = 110;
const LETTER_R: u32 = 114;
const LETTER_T: u32 = 116;
const LETTER_U: u32 = 117;
const UNICODE_ESCAPE_BYTES: usize = 6;
const FIRST_HIGH_SURROGATE = 0xd800;
const FIRST_LOW_SURROGATE = 0xdc00;

/** Returns the code unit of an escape such as \u00e9, or -1. */
function codeUnitAt(start: usize, end: usize): i32 {
  if (start + UNICODE_ESCAPE_BYTES > end || byteAt(start) !== BACKSLASH || byteAt(start + 1) !== LETTER_U) return -1;
  let unit: u32 = 0;
  for (let at = start + 2; at < start + UNICODE_ESCAPE_BYTES; at++) {
    const letter = (byteAt(at) | LOWER_CASE) - LETTER_A;
    if (isDigit(byteAt(at))) unit = 16 * unit + byteAt(at) - ZERO;
    else if (letter < 6) unit = 16 * unit + letter + 10;
    else return -1;
  }
  return unit as i32;
}

/** Returns the character of one escape or of a surrogate pair, or -1. */
function characterAt(start: usize, end: usize): i32 {
  const unit = codeUnitAt(start, end);
  if ((unit & ~0x3ff) !== FIRST_HIGH_SURROGATE) return unit;
  const low = codeUnitAt(start + UNICODE_ESCAPE_BYTES, end);
  if ((low & ~0x3ff) !== FIRST_LOW_SURROGATE) return -1;
  return 0x10000 + ((unit & 0x3ff) << 10) + (low & 0x3ff);
}

/** Returns the byte that a letter after a backslash stands for, or 0 unless it is a usual one. */
function escapedByte(letter: u32): u32 {
  if (letter === QUOTE || letter === SLASH || letter === BACKSLASH) return letter;
  if (letter === LETTER_N) return LF;
  if (letter === LETTER_R) return CR;
  return letter === LETTER_T ? TAB : 0;
}

/** Writes a string's content to `target`. It returns where that ends, or 0 if an escape is invalid or rare. */
export function writeUnescaped(start: usize, end: usize, target: usize): usize {
  let written = target;
  for (let at = start; at < end; ) {
    if (byteAt(at) !== BACKSLASH) store<u8>(written++, byteAt(at++));
    else if (byteAt(at + 1) === LETTER_U) {
      const character = characterAt(at, end);
      if (character < 0) return 0;
      written = writeCharacter(written, character as u32);
      at += character > 0xffff ? 2 * UNICODE_ESCAPE_BYTES : UNICODE_ESCAPE_BYTES;
    } else {
      const byte = escapedByte(byteAt(at + 1));
      if (!byte) return 0;
      store<u8>(written++, byte);
      at += 2;
    }
  }
  return written;
}
