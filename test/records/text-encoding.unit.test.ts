import { expect, test } from 'vitest';
import { Parser } from '../../src/records/parser.js';
import { scratch } from '../support/cli.js';
import { read, recordsOf, rowsOf } from './support.js';

/* Stored models depend on these keys. A change of decoding that moves one would silently discard its weight. */

const featuresOf = (rows) => rows.map(({ features }) => features.filter((key) => key !== '0000000000000001:1').join());

const readBytes = (bytes) =>
  read(scratch()('data.csv', bytes), { header: true, label: 'click', categorical: ['café'] });
const keysOf = async (bytes) => featuresOf((await readBytes(bytes)).rows);
const table = (values) => `click,café\n${values.map((value, row) => `${row % 2},${value}\n`).join('')}`;
const littleEndian = (text) => Buffer.from(text, 'utf16le');
const bigEndian = (text) => littleEndian(text).swap16();

const TEXT = table(['Zürich', '€uro', 'l’Œuf', 'Škoda™']);
/** Windows-1252 differs from Latin-1 in the bytes 0x80 to 0x9f, which Node 20's TextDecoder reads as Latin-1. */
const WINDOWS_1252 = Buffer.from(table(['Z\xfcrich', '\x80uro', 'l\x92\x8cuf', '\x8akoda\x99']), 'latin1');
const KEYS = ['d3ed7f57bc7f4ded:1', '9ea6d5d63fb101f7:1', 'b0d8f354192baa62:1', 'a96f903a2fcd2879:1'];

test.for([
  ['UTF-8', Buffer.from(TEXT)],
  ['UTF-8 with a byte-order mark', Buffer.from(`\ufeff${TEXT}`)],
  ['UTF-8 with decomposed accents', Buffer.from(TEXT.normalize('NFD'))],
  ['UTF-16LE with a byte-order mark', littleEndian(`\ufeff${TEXT}`)],
  ['UTF-16BE with a byte-order mark', bigEndian(`\ufeff${TEXT}`)],
  ['UTF-16LE without a byte-order mark', littleEndian(TEXT)],
  ['UTF-16BE without a byte-order mark', bigEndian(TEXT)],
  ['UTF-16 with decomposed accents', littleEndian(TEXT.normalize('NFD'))],
  ['Windows-1252', WINDOWS_1252],
])('%s gives the pinned keys', async ([, bytes]) => {
  expect(await keysOf(bytes)).toEqual(KEYS);
});

test('each record is decoded by itself, so one file may mix UTF-8 and Windows-1252', async () => {
  const utf8Rows = Buffer.from(TEXT.slice(TEXT.indexOf('\n') + 1));
  expect(await keysOf(Buffer.concat([WINDOWS_1252, utf8Rows]))).toEqual([...KEYS, ...KEYS]);
});

test('a byte that Windows-1252 leaves undefined keeps its key', async () => {
  expect(await keysOf(Buffer.from(table(['a\x81', 'b\x9d']), 'latin1'))).toEqual([
    'c13f4361c3b50e59:1',
    'c10b73d53ce6e67e:1',
  ]);
});

test('the first letters decide the byte order of UTF-16, whatever text follows', async () => {
  // U+4E00 has its zero byte on the other side from an ASCII letter's, so counting zeros would choose the wrong order.
  const text = table(['一'.repeat(90), '東京😀']);
  for (const encode of [(plain) => Buffer.from(plain), littleEndian, bigEndian])
    expect(await keysOf(encode(text))).toEqual(['ddd129ceb46b87ec:1', '61b1825fed733925:1']);
});

test('a byte-order mark at the start of a Kafka record is dropped', async () => {
  const { spec } = await readBytes(TEXT);
  const parser = new Parser(spec, 'learn');
  parser.parse(recordsOf(spec.layout, ['\ufeff0,Zürich']));
  expect(featuresOf(rowsOf(parser))).toEqual([KEYS[0]]);
});
