// Sorted files through the CLI. shuffling.test.ts has the kinds of order, and the cases of resuming.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { impressions, toCsv } from '../../records/support.js';
import { freshet, scratch, train } from '../../support/cli.js';

const records = impressions(3000);
const sorted = records.toSorted((a, b) => a.click - b.click);

test('a sorted file gives the figures of the mixed one, with predictions and bad records in their places', async () => {
  const folder = scratch();
  const lines = toCsv(sorted).split('\n');
  lines.splice(2000, 0, ',,,,,,,', 'broken,row');
  const flags = [
    '--set',
    'input.id=id',
    '--epochs',
    2,
    '--workers',
    2,
    '--test',
    folder('test.csv', toCsv(impressions(1000, 2))),
  ];
  const state = ['--state', folder('state'), '--shards', 2];
  const outputs = ['--predictions', folder('out'), '--set', `input.deadLetters.file=${folder('dead')}`];
  const path = folder('sorted.csv', lines.join('\n'));
  const mixed = await train([folder('mixed.csv', toCsv(records)), ...flags]);
  const shuffled = await train([path, ...flags, ...state, ...outputs]);
  expect(shuffled.examples).toBe(mixed.examples);
  expect(Math.abs(shuffled.progressive.auc - mixed.progressive.auc)).toBeLessThan(0.02);
  expect(Math.abs(shuffled.test.logloss - mixed.test.logloss)).toBeLessThan(0.015);

  const ids = sorted.map(({ id }) => id).toSpliced(1999, 0, 'NaN');
  const written = readFileSync(folder('out'), 'utf8').trimEnd().split('\n');
  expect(written.map((line) => line.split('\t').at(-1))).toEqual(ids);
  const offset = Buffer.from(lines.join('\n')).indexOf('broken');
  expect(JSON.parse(readFileSync(folder('dead'), 'utf8'))).toMatchObject({ file: path, line: 2002, offset });

  expect(await train([path, ...flags, ...state])).toMatchObject({ examples: 0, modelExamples: 6000 });
});

test('a sorted pipe is refused with the remedy, and writes no model', async () => {
  const folder = scratch();
  const { code, stderr } = await freshet(['train', '-', '--out', folder('model')], { input: toCsv(sorted) });
  expect(stderr).toMatch(/standard input is sorted or grouped by its label.*Give the data as a file/);
  expect(code).toBe(2);
  expect(() => readFileSync(folder('model'))).toThrow(/ENOENT/);
});
