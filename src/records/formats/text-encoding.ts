import { isAscii, isUtf8 } from 'node:buffer';
import { createRequire } from 'node:module';
import type iconv from 'iconv-lite';

/** Loaded at first use: nearly all input is UTF-8, and every worker thread would pay for it at start. */
const loadIconv = (): typeof iconv => createRequire(import.meta.url)('iconv-lite');

/** A record's text in composed Unicode. Bytes that are not UTF-8 are Windows-1252. */
export function decodeText(record: Buffer): string {
  const text = isUtf8(record) ? record.toString() : loadIconv().decode(record, 'windows-1252');
  return text.replace(/^\ufeff/, '').normalize('NFC');
}

/** Whether `decodeText` could change a record. Below U+0300 there is nothing to compose. */
export function needsDecoding(record: Buffer): boolean {
  return !isAscii(record) && (!isUtf8(record) || record.some((byte) => byte >= 0xcc));
}

/** A streaming decoder if these first bytes are UTF-16, known by its mark or by the zeros beside ASCII letters. */
export function utf16Decoder(head: Uint8Array): ReturnType<typeof iconv.getDecoder> | undefined {
  const zerosAt = (parity: number): boolean =>
    head.length >= 6 && [0, 2, 4].every((at) => head[at + parity] === 0 && head[at + 1 - parity] !== 0);
  if ((head[0] === 0xff && head[1] === 0xfe) || zerosAt(1)) return loadIconv().getDecoder('utf-16le');
  if ((head[0] === 0xfe && head[1] === 0xff) || zerosAt(0)) return loadIconv().getDecoder('utf-16be');
  return undefined;
}
