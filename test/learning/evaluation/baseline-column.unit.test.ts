import { expect, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { adaptSpec } from '../../../src/learning/inference/adapt.js';
import { describeColumns, inferSpec } from '../../../src/learning/inference/infer.js';
import { Parser } from '../../../src/records/parser.js';
import { removeRows } from '../../../src/training/workers/negatives.js';
import { recordsOf } from '../../records/support.js';

const CSV = { format: 'csv', delimiter: ',', columns: ['label', 'score', 'site', 'amount'] };
const LINES = Array.from({ length: 60 }, (_, at) => `${at % 2},${at / 100},s${at % 3},${at + 0.5}`);

const configOf = (settings) =>
  parsePipeline({ source: { files: ['-'] }, evaluation: { baseline: 'score' }, ...settings }, '');
const infer = (settings = {}, records = recordsOf(CSV, LINES)) => inferSpec(records, configOf(settings), {}, {});

function parse(spec, records) {
  const parser = new Parser(spec, 'learn');
  expect(parser.parse(records).rejected).toEqual([]);
  return parser.encoder.rows;
}
const baselinesOf = ({ baselines, count }) => [...baselines.subarray(0, count)];

const SPELLINGS = [
  ['0.25', 0.25],
  ['1e-7', 1e-7],
  ['-3', -3],
  ['"0.5"', 0.5],
  ['"0,5"', 0.5],
  ['"12%"', 0.12],
  ['true', 1],
  ['null', Number.NaN],
  ['"oops"', Number.NaN],
  ['""', Number.NaN],
];

test.for([
  ['a table', CSV, (cell) => `1,${cell},s1,`],
  ['JSON', { format: 'json' }, (cell) => `{"label":1,"score":${cell},"site":"s1"}`],
])('a score in %s is read however it is written, and never rejects its record', ([, layout, lineOf]) => {
  // Repeats let the fast path take over.
  const spellings = [...SPELLINGS, ...SPELLINGS].flatMap((one) => [one, one, one]);
  const records = recordsOf(
    layout,
    spellings.map(([cell]) => lineOf(cell)),
  );
  expect(baselinesOf(parse(infer({}, records).spec, records))).toEqual(spellings.map(([, score]) => score));
});

test('a namespace of VW text can hold the score', () => {
  const records = recordsOf({ format: 'vw' }, ['1 |f a |score p:0.5', '-1 |f b', '-1 |f b |score p:0']);
  const rows = parse(infer({}, records).spec, records);
  expect([baselinesOf(rows), rows.size]).toEqual([[0.5, Number.NaN, 0], 6]);
});

test('the scores stay with their rows when negatives are left out', () => {
  const rows = parse(infer().spec, recordsOf(CSV, LINES.slice(0, 4)));
  removeRows(rows, [0, 2]);
  expect(baselinesOf(rows)).toEqual([0.01, 0.03]);
});

test('neither the baseline nor what is computed from it is a feature, unless that is named', () => {
  const input = {
    numeric: ['score', 'wanted'],
    derive: { twice: 'score * 2.0', more: 'twice + amount', wanted: 'score', half: 'amount / 2.0' },
  };
  const usual = { by: 'site', op: 'mean', of: 'score', window: '1h' };
  const history = {
    time: 'amount',
    features: { usual, seen: { by: 'site', op: 'count', window: '1h' } },
    derive: { gap: 'usual - 1.0' },
  };
  const { spec, warnings } = infer({ input, history });
  expect(describeColumns(spec).get('ignored')).toEqual(['score', 'twice', 'more', 'usual', 'gap']);
  expect(warnings).toContainEqual(expect.stringContaining('nothing is learned from "twice", "more", "usual", "gap"'));
});

test('a derived baseline is computed, and hides its inputs', () => {
  const settings = { input: { derive: { old: 'score * 10.0' } }, evaluation: { baseline: 'old' } };
  const { spec } = infer(settings);
  expect(describeColumns(spec).get('ignored')).toEqual(['score', 'old']);
  expect(baselinesOf(parse(spec, recordsOf(CSV, ['1,0.5,s1,1', '0,,s1,1'])))).toEqual([5, Number.NaN]);
});

test('a stored model gives the column up once it is the baseline', () => {
  const { changes } = adaptSpec(infer({ evaluation: {} }).spec, configOf({}), 'the state', false);
  expect(changes).toEqual([expect.stringContaining('"score" was number and is now ignored')]);
});

test.for([
  [{ evaluation: { baseline: 'scor' } }, /no column "scor". Did you mean "score"/],
  [{ evaluation: { baseline: 'label' } }, /"label" is the label/],
  [{ model: { loss: 'softmax' } }, /softmax/],
])('a baseline that cannot be compared is refused', ([settings, message]) => {
  expect(infer(settings).refusal).toMatch(message);
});
