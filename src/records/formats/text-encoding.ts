import { isAscii, isUtf8 } from 'node:buffer';
import { createRequire } from 'node:module';
import type iconv from 'iconv-lite';

/** iconv-lite loads at first use. Nearly all input is UTF-8, and every worker thread would pay for it at start. */
const loadIconv = (): typeof iconv => createRequire(import.meta.url)('iconv-lite');

/** Node decodes UTF-8 about three times as fast as iconv-lite, but Node 20 decodes Windows-1252 as if it were Latin-1. */
const UTF8 = new TextDecoder();

/**
 * Decodes one record, as Windows-1252 if it is not valid UTF-8, and drops a byte-order mark. The text is normalised to NFC,
 * so that an accent gives the same key whether it was written composed or decomposed.
 */
export function decodeText(record: Buffer): string {
  const text = isUtf8(record) ? UTF8.decode(record) : loadIconv().decode(record, 'windows-1252');
  return text.normalize('NFC');
}

/** Whether `decodeText` could change a record. NFC changes nothing below U+0300, whose first byte in UTF-8 is 0xcc. */
export function needsDecoding(record: Buffer): boolean {
  return !isAscii(record) && (!isUtf8(record) || record.some((byte) => byte >= 0xcc));
}

/**
 * Returns a streaming decoder if a file starts with a UTF-16 byte-order mark, or with three Latin letters in UTF-16.
 * iconv-lite cannot tell UTF-16 from other encodings, and its own guess of the byte order fails on some Chinese text.
 */
export function utf16Decoder(head: Uint8Array): ReturnType<typeof iconv.getDecoder> | undefined {
  const zerosAt = (parity: number): boolean =>
    head.length >= 6 && [0, 2, 4].every((at) => head[at + parity] === 0 && head[at + 1 - parity] !== 0);
  if ((head[0] === 0xff && head[1] === 0xfe) || zerosAt(1)) return loadIconv().getDecoder('utf-16le');
  if ((head[0] === 0xfe && head[1] === 0xff) || zerosAt(0)) return loadIconv().getDecoder('utf-16be');
  return undefined;
}
