import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { scratch, train } from '../support/cli.js';
import { dataFile, needs, vwPython } from '../support/needs.js';
import { IS_SOAK } from '../support/soak.js';
import { read } from './support.js';

const python = (...args) => execFileSync(vwPython(), args.map(String), { encoding: 'utf8', stdio: 'pipe' });

const LINES = `1 2.5 0.25 'first|u:2 a b:0.5 |i c
-1 second|u a a a:2
1 | x y:-3 |u x | x
|u a
'only |u z:2e1 q:0
1 |u |i c
1 |u:0 a |i :2 :3 007 7
-1 3 |u city:paris  é:+2\ttab
1|u a
1 |u a|i b |u a
1 0 |user a |u a
1 |u dom:.com tz:+EST flag:-v dots:... sign:+ half:.5 less:-.5 more:+.5e1
row 7\t-1 |u a
17\t1 2 'third|u b
18\t|u b
1 'bare
-1 2 'weighted
19\t1 'keyed
`;

/** VW's own reading of each line: its label, and its features by their hashes. */
const ASK_VW = `
import json, sys, vowpalwabbit
vw = vowpalwabbit.Workspace(quiet=True, noconstant=True, b=24)
for line in open(sys.argv[1], encoding="utf-8"):
    example = vw.parse(line.rstrip("\\n"))
    print(json.dumps([example.get_simplelabel_label(), example.get_simplelabel_weight(), example.get_simplelabel_initial(),
                      example.get_tag(), list(example.iter_features())]))
`;

/** For each feature, the sum of its values in each row. Two readers agree if these do, whatever their hashes. */
function profiles(rows) {
  const byKey = new Map();
  for (const [row, features] of rows.entries()) {
    for (const [key, value] of features) {
      if (!byKey.has(key)) byKey.set(key, Array(rows.length).fill(0));
      byKey.get(key)[row] += Number(value);
    }
  }
  return [...byKey.values()].map(String).sort();
}

test('VW text means what it means to VW', async (context) => {
  needs(context, 'vw');
  const path = scratch()('data.vw', LINES);
  const theirs = python('-c', ASK_VW, path)
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const { rows, rejected } = await read(path, {}, { model: { loss: 'squared', bias: false, normalize: false } });
  expect(rejected).toEqual([]);
  // VW marks "no label" with the largest float.
  expect(rows.map(({ label, weight, offset, id = '' }) => [label, weight, offset, id])).toEqual(
    theirs.map(([label, weight, initial, tag]) => [label > 1e38 ? Number.NaN : label, weight, initial, tag]),
  );
  expect(profiles(rows.map(({ features }) => features.map((one) => one.split(':'))))).toEqual(
    profiles(theirs.map((one) => one[4])),
  );
});

test.for([
  ['1', /no "\|"/],
  ['1 tag', /no "\|"/],
  ['1 |u a:', /not a number/],
  ['1 |u a:-', /not a number/],
  ['1 |u a:.', /not a number/],
  ['1 |u a:5%', /not a number/],
  ['1 |u a:-1x', /not a number/],
  ['1 |u a:0x1A', /not a number/],
  ['1 |u a:-inf', /not finite/],
  ['1 |u:x a', /not a number/],
  ['id\t1\t|u a', /more than one tab/],
  ['1 1 1 1 |u a', /too many words/],
])('%j is rejected, where VW would guess or lose a part', async ([line, message]) => {
  const { count, rejected } = await read(scratch()('data.vw', `1 |u a\n-1 |u b\n${line}\n1 |u c\n`));
  expect(rejected).toMatchObject([{ record: 2, message: expect.stringMatching(message) }]);
  expect(count).toBe(3);
});

test.for([
  ['ids before the labels', 'a1\t1 |u a\nb2\t-1 |u b\n'],
  ['few lines with features', "1 'a\n-1 'b\n1 'c|u x\n"],
])('a file with %s is detected as VW text', async ([, text]) => {
  expect(await read(scratch()('data', text))).toMatchObject({ layout: { format: 'vw' }, rejected: [] });
});

test.for([
  ['a9a', []],
  // The default rate falls as crosses widen the rows, which is too cautious where most crosses are rare.
  ...(IS_SOAK ? [['frappe', ['--set', 'model.optimizer.learningRate=0.25']]] : []),
])(
  'with all pairs crossed, the log loss on %s is at most 1 percent above VW’s with -q ::',
  async ([name, settings], context) => {
    needs(context, 'vw', 'data');
    const folder = scratch();
    const lines = String(gunzipSync(readFileSync(dataFile(`${name}.train.libsvm.gz`))))
      .trim()
      .split(/\r?\n/);
    const labels = lines.map((line) => (Number.parseInt(line, 10) === 1 ? 1 : -1));
    const data = folder(
      'data.vw',
      lines.map((line, row) => `${labels[row]} |a ${line.match(/\d+(?=:)/g).join(' ')}\n`).join(''),
    );
    const flags = ['--loss_function', 'logistic', '-b', 24, '-q', '::', '--quiet'];
    python('-m', 'vowpalwabbit', '-d', data, '-p', folder('scores'), ...flags);
    const scores = readFileSync(folder('scores'), 'utf8').trim().split('\n');
    const theirs =
      scores.reduce((sum, score, row) => sum + Math.log1p(Math.exp(-labels[row] * score)), 0) / lines.length;
    const ours = await train([data, '--workers', 1, '--set', 'input.crosses=[[*, *]]', ...settings]);
    await context.annotate(`log loss: Freshet ${ours.progressive.logloss}, VW ${theirs}`);
    expect(ours.examples).toBe(lines.length);
    expect(ours.progressive.logloss).toBeLessThan(1.01 * theirs);
  },
);
