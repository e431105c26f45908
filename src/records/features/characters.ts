import { STABLE, STABLE_SPACE, UNSTABLE } from '../assembly/protocol.js';

const BLOCK = 256;
/**
 * Characters that NFC may join to the one before them: marks, the vowels and final consonants of Hangul's jamo, and two
 * vowels of Kirat Rai. Surrogates are not valid in UTF-8, and decoding drops a byte-order mark.
 */
const DEPENDS_ON_CONTEXT = /[\p{M}\p{Cs}\u1160-\u11ff\u{16d67}\u{16d68}\ufeff]/u;

function classOf(character: string): number {
  if (DEPENDS_ON_CONTEXT.test(character) || character.normalize('NFC') !== character) return UNSTABLE;
  return character.trim() === '' ? STABLE_SPACE : STABLE;
}

/** Fills the table that assembly/unicode.ts reads, for a character and its neighbours. A text uses few such blocks. */
export function classifyAround(table: Uint8Array, codePoint: number): void {
  const first = codePoint - (codePoint % BLOCK);
  for (let next = first; next < first + BLOCK; next++) table[next] = classOf(String.fromCodePoint(next));
}
