import { createWriteStream, existsSync, readFileSync, renameSync } from 'node:fs';
import { finished } from 'node:stream/promises';
import avro from 'avsc';
import { expect, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { ExternalLabel } from '../../../src/records/external-labels.js';
import { openSource } from '../../../src/training/input/open-source.js';
import { fixture, freshet, scratch, succeed, train, weightsOf } from '../../support/cli.js';
import { seededRandom } from '../../support/statistics.js';
import { fixtureRecords, jsonLines, offlineJoin, silent, sum } from './support.js';

const settingsFor = (examples, outcomes, more = {}, rest = {}) => ({
  source: { files: [examples] },
  outcomes: { source: { files: [outcomes] }, key: 'id', time: 'ts', wait: '10s', ...more },
  ...rest,
});

/** Returns the labels and counts of a join, and the outcomes that it rejects. */
async function joined(settings) {
  const source = await openSource(parsePipeline(settings, 'a test'), undefined, silent);
  const labels = [];
  const rejected = [];
  const reading = {
    resume: async (partitions) => partitions.map(() => 0n),
    reject: async (bad) => void rejected.push(bad),
    signal: new AbortController().signal,
  };
  for await (const piece of source.read(reading)) for (const label of piece.labels) labels.push(label);
  return { labels, rejected, ...source.joinFigures() };
}

test('each kind of outcome is handled and counted, across formats, names and ways to write a time', async () => {
  const folder = scratch();
  const at = (seconds) => new Date(Date.UTC(2024, 0, 1) + 1000 * seconds);
  const examples = [
    ...['edge', 'past', 'early', 'twice', 'unclicked', 17].map((id) => ({ id, ts: at(100).getTime(), ad: 'a' })),
    ...[{ ts: at(100).getTime() }, { ts: 5, ad: 'a' }, { id: 'timeless', ts: 'soon' }],
  ];
  const outcomes = [
    ...Object.entries({ edge: 110, past: 110.001, early: 98, twice: 101, 17: 100, stranger: 100, '': 200 }),
    ...[
      ['twice', 102],
      ['unclicked', 96],
    ],
  ].map(([id, seconds]) => `${id};${at(seconds).toISOString()}\n`);
  const result = await joined(
    settingsFor(folder('a.jsonl', jsonLines(examples)), folder('b.csv', `shown;at\n${outcomes.join('')}edge;never\n`), {
      early: '3s',
      input: { key: 'shown', time: 2 },
    }),
  );
  expect(result.labels).toEqual([1, 0, 1, 1, 0, 1, ExternalLabel.heartbeat, ExternalLabel.noKey, ExternalLabel.noTime]);
  expect(result.outcomes).toEqual({
    matched: 3,
    early: 1,
    duplicate: 1,
    late: 1,
    unmatched: 2,
    heartbeat: 1,
    rejected: 1,
  });
  expect(result.rejected).toMatchObject([{ at: { line: 11 }, message: expect.stringMatching(/no clear time/) }]);
});

test.for([
  ['seconds', '1700000010', '1700000010.001'],
  ['microseconds', '1700000010000000', '1700000010001000'],
  ['nanoseconds', '1700000010000000000', '1700000010001000000'],
  ['digits of a date', '20231114221330', '20231114221331'],
  ['a zone', '2023-11-15T03:43:30+05:30', '2023-11-14T14:13:30.001-08:00'],
])('a window ends at the same instant in %s', async ([, inside, outside]) => {
  const folder = scratch();
  const examples = folder('a.jsonl', jsonLines(['a', 'b'].map((id) => ({ id, ts: 1.7e12 }))));
  const { labels } = await joined(settingsFor(examples, folder('b.csv', `id,ts\na,${inside}\nb,${outside}\n`)));
  expect(labels).toEqual([1, 0]);
});

test('times that count from zero are refused until they have a unit', async () => {
  const folder = scratch();
  const files = [folder('a.csv', 'id,ts\na,5\nb,5\n'), folder('b.csv', 'id,ts\na,15\nb,16\n')];
  const labelsWith = async (more) => (await joined(settingsFor(...files, more, { input: { header: true } }))).labels;
  expect(await labelsWith({ timeUnit: 's' })).toEqual([1, 0]);
  await expect(labelsWith({})).rejects.toThrow(/times such as 5, .*Set outcomes.timeUnit/);
});

test('nested keys match as text, to the last digit, and a record has only one', async () => {
  const folder = scratch();
  const ids = ['9007199254740992', '9007199254740993', '17', '"v1"', '"007"', '[1,2]'];
  const examples = folder('a.jsonl', ids.map((id) => `{"ad":{"id":${id}},"ts":1}\n`).join(''));
  const outcomes = folder('b.csv', 'ad.id,ts\n9007199254740993,1\n17.0,1\nv1.0,1\n7,1\n1,1\n');
  const { labels } = await joined(settingsFor(examples, outcomes, { key: 'ad.id', timeUnit: 'ms' }));
  expect(labels).toEqual([0, 1, 1, 0, 0, ExternalLabel.manyKeys]);
});

test('VW text joins by its tag or by a namespace, with outcomes in Avro too', async () => {
  const folder = scratch();
  const examples = folder('a.vw', "'a|id 007 |ts 5 |f x\n'b|id 7 |ts 5 |f y\n");
  const inMs = (outcomes, more?) => settingsFor(examples, outcomes, { timeUnit: 'ms', ...more });
  const fields = [
    { name: 'id', type: ['null', 'string'] },
    { name: 'ts', type: { type: 'long', logicalType: 'timestamp-millis' } },
  ];
  const encoder = new avro.streams.BlockEncoder({ type: 'record', name: 'Click', fields });
  const written = finished(encoder.pipe(createWriteStream(folder('b.avro'))));
  encoder.write({ id: '007', ts: 6 });
  encoder.end({ id: null, ts: 9 });
  await written;
  expect(await joined(inMs(folder('b.avro')))).toMatchObject({
    labels: [1, 0],
    outcomes: { heartbeat: 1 },
  });
  const tagged = folder('b.vw', "'b|ts 6\n");
  expect((await joined(inMs(tagged, { key: 'tag' }))).labels).toEqual([0, 1]);
  await expect(joined(inMs(tagged))).rejects.toThrow(/correct outcomes.key/);
  const pipeline = folder('p.yaml', inMs(folder('b.avro')));
  // The keys are x, y and the bias.
  expect(await train([examples, '--pipeline', pipeline, '--workers', 1])).toMatchObject({ positives: 1, keys: 3 });
});

test('outcomes beyond memory are streamed, in each epoch, and disorder then fails the run', async () => {
  const folder = scratch();
  const random = seededRandom(1);
  const examples = Array.from({ length: 30_000 }, (_, n) => ({ id: n, ts: 1.7e12 + 100 * n }));
  // The padding makes several pieces of them.
  const outcomes = examples
    .map(({ id, ts }) => ({ id, ts: ts + Math.round(20_000 * random()), pad: '.'.repeat(80) }))
    .sort((a, b) => a.ts - b.ts);
  const a = folder('a.jsonl', jsonLines(examples));
  const b = folder('b.jsonl', jsonLines(outcomes));
  const small = { maxOutcomeBytes: '64KB' };
  const expected = offlineJoin(examples, outcomes, 10_000);
  const twice = await joined(settingsFor(a, b, small, { training: { epochs: 2 } }));
  expect(twice.labels.join('')).toBe(expected.join('').repeat(2));
  expect(twice.outcomes).toMatchObject({ matched: sum(expected), late: 30_000 - sum(expected), unmatched: 0 });

  const straggling = folder('c.jsonl', jsonLines([...outcomes, outcomes[0]]));
  const backwards = folder('d.jsonl', jsonLines(examples.toReversed()));
  await expect(joined(settingsFor(a, straggling, small))).rejects.toThrow(/c.jsonl, line 30001 is out of order.*Sort/);
  await expect(joined(settingsFor(backwards, b, small))).rejects.toThrow(/d.jsonl, line \d+ is out of order/);
  await expect(joined(settingsFor(a, b, { ...small, wait: '1h' }))).rejects.toThrow(/do not fit in memory/);
  expect((await joined(settingsFor(backwards, straggling))).labels.join('')).toBe(expected.toReversed().join(''));
});

test('a join learns the model that labelled rows give, and scores rows without a label alike', async () => {
  const folder = scratch();
  const examples = fixtureRecords('shown');
  const shown = fixture('outcomes/shown.jsonl');
  const labels = offlineJoin(examples, fixtureRecords('clicked'), 600_000);
  const labelled = folder('labelled.jsonl', jsonLines(examples.map((one, at) => ({ ...one, label: labels[at] }))));
  const pipeline = folder('p.yaml', settingsFor(shown, fixture('outcomes/clicked.jsonl'), { wait: '10m' }));
  const common = (name) => [
    '--workers',
    1,
    '--test',
    labelled,
    '--out',
    folder(name),
    '--predictions',
    folder(`${name}.txt`),
  ];
  const args = [shown, '--pipeline', pipeline, '--state', folder('state')];
  const ours = await train([...args, ...common('joined')]);
  const theirs = await train([labelled, '--ignore', 'id', ...common('plain')]);
  expect(ours).toMatchObject({ examples: 600, positives: sum(labels), keys: theirs.keys, test: theirs.test });
  expect(ours.join.examples).toEqual({ positive: sum(labels), negative: 600 - sum(labels), expired: 0 });
  expect(readFileSync(folder('joined.txt'), 'utf8')).toBe(readFileSync(folder('plain.txt'), 'utf8'));
  expect(await succeed(['predict', folder('joined'), shown])).toBe(await succeed(['predict', folder('plain'), shown]));
});

test('a challenger with features of its own learns the same labels', async () => {
  const settings = settingsFor(fixture('outcomes/shown.jsonl'), fixture('outcomes/clicked.jsonl'), { wait: '10m' });
  const folder = scratch();
  const challengers = { blind: { input: { ignore: ['ts', 'ad', 'site'] } } };
  const pipeline = folder('p.yaml', { ...settings, challengers, training: { workers: 1 } });
  await train([fixture('outcomes/shown.jsonl'), '--pipeline', pipeline, '--state', folder('state')]);
  await succeed(['export', folder('state'), '--model', 'blind', '--out', folder('blind')]);
  const rate = sum(offlineJoin(fixtureRecords('shown'), fixtureRecords('clicked'), 600_000)) / 600;
  const predicted = await succeed(['predict', folder('blind'), '-'], { input: '{"id":"new","ad":"ad0"}\n' });
  expect(Math.abs(Number(predicted) - rate)).toBeLessThan(0.05);
});

test('outcomes that lack their key fail a run and a check, and are not taken for heartbeats', async () => {
  const folder = scratch();
  const settings = settingsFor(fixture('outcomes/shown.jsonl'), folder('b.jsonl', '{"shown":"i1","ts":1}\n'));
  await expect(joined(settings)).rejects.toThrow(/1 of the first 1 outcomes cannot be read.*correct outcomes.key/);
  const { code, stdout, stderr } = await freshet(['check', folder('p.yaml', settings)]);
  expect(stdout).toMatch(/Record 1: labelled by its outcome.*examples: of 600 records, 600 have a key and a time/s);
  expect(stderr).toMatch(/Most of the outcomes cannot be joined: .*correct outcomes.key/);
  expect(code).toBe(2);
});

test.for([
  [{ source: { kafka: { topic: 'b' } } }, {}, /a topic joins a topic, and files join files/],
  [{ time: undefined }, {}, /outcomes.time: is required for files/],
  [{ wait: undefined }, {}, /outcomes.wait: expected a duration/],
  [{ wiat: '1s' }, {}, /outcomes.wiat: unknown setting.*wait/],
  [{}, { model: { type: 'nomad' } }, /nomad reads its own labels/],
  [{ value: 'amount' }, { model: { loss: 'logistic' } }, /outcomes.value makes each label a sum/],
  [{ value: 'amount' }, { model: { type: 'darlin' } }, /darlin .* has no tweedie loss/],
  [{ id: 'order' }, {}, /outcomes.id: is for outcomes.value/],
  [{ source: { files: ['a'] } }, {}, /is the source of the examples too, so input.filter must/],
  [{ source: { files: ['b'], backfill: { files: ['c'] } } }, {}, /outcomes.source.backfill: needs source.backfill/],
  [{}, { training: { partition: 'random' } }, /training.partition: a join needs/],
  [{}, { model: { loss: 'squared' }, input: { label: 'value' } }, /model.loss: a join gives the labels yes and no/],
])('settings that cannot be joined are refused: %j %j', ([more, rest, message]) => {
  expect(() => parsePipeline(settingsFor('a', 'b', more, rest), 'a test')).toThrow(message);
});

test.for([
  ['its id', ['--set', 'input.id=id']],
  ['a category', ['--categorical', 'id']],
])('the key is no feature, though the seed had it as %s', async ([, seedFlags]) => {
  const folder = scratch();
  const labelled = fixtureRecords('shown').map((one, at) => ({ ...one, id: `old${at % 5}`, label: at % 2 }));
  const seed = await train([folder('old.jsonl', jsonLines(labelled)), ...seedFlags, '--out', folder('seed')]);
  const settings = settingsFor(fixture('outcomes/shown.jsonl'), fixture('outcomes/clicked.jsonl'), { wait: '10m' });
  const pipeline = folder('p.yaml', {
    ...settings,
    input: { categorical: ['*'], ignore: ['ts'] },
    model: { from: 'seed' },
    challengers: { other: { input: { ignore: ['ts', 'site'] } } },
    state: { dir: 'state' },
    training: { workers: 1 },
    http: { listen: '127.0.0.1:0' },
  });
  expect(JSON.parse(await succeed(['run', pipeline, '--json']))).toMatchObject({ examples: 600, keys: seed.keys });
  await succeed(['export', folder('state'), '--model', 'other', '--out', folder('other')]);
  expect((await weightsOf(folder('other'))).size).toBeLessThan(seed.keys);
});

test('a seed with squared loss is refused, though the settings name no loss', async () => {
  const folder = scratch();
  const amounts = folder('old.jsonl', jsonLines(fixtureRecords('shown').map((one, at) => ({ ...one, label: at }))));
  await train([amounts, '--loss', 'squared', '--out', folder('seed')]);
  const settings = settingsFor(fixture('outcomes/shown.jsonl'), fixture('outcomes/clicked.jsonl'));
  const { code, stderr } = await freshet(['check', folder('p.yaml', { ...settings, model: { from: 'seed' } })]);
  expect([code, stderr]).toEqual([
    2,
    expect.stringMatching(/a join gives the labels yes and no.*seed has squared loss/),
  ]);
});

const START = Date.UTC(2024, 2, 1);
const DAY = 86_400_000;
const shownOn = (day, count) =>
  Array.from({ length: count }, (_, n) => ({ id: `i${day}-${n}`, ts: START + day * DAY + 100 * n, ad: `ad${n % 7}` }));
const clicksOn = (examples, every, change = (one) => one) =>
  examples.filter((_, n) => n % every === every - 1).map(({ id, ts }) => change({ id, ts: ts + 2000 }));
const upperCase = (one) => ({ ...one, id: one.id.toUpperCase() });
const pipelineOf = (folder, examples, outcomes, rest?) =>
  folder(
    'p.yaml',
    settingsFor(folder('a.jsonl', jsonLines(examples)), folder('b.jsonl', jsonLines(outcomes)), {}, rest),
  );

test.for([
  ['no key matches', upperCase, /keys such as "i0-0".*and the outcomes "I0-4".*outcomes.key/],
  [
    'every outcome is late',
    (one) => ({ ...one, ts: one.ts + 58_000 }),
    /10s after\. .*median of 1m after.*outcomes.wait/,
  ],
])('a join in which %s fails, and leaves no model and nothing learned', async ([, change, message]) => {
  const folder = scratch();
  const examples = shownOn(0, 40_000);
  const pipeline = pipelineOf(folder, examples, clicksOn(examples, 5, change));
  const args = [folder('a.jsonl'), '--pipeline', pipeline, '--state', folder('state'), '--out', folder('model')];
  const trained = await freshet(['train', ...args]);
  const checked = await freshet(['check', pipeline]);
  expect([trained.code, checked.code, existsSync(folder('model'))]).toEqual([1, 2, false]);
  for (const { stderr } of [trained, checked]) expect(stderr).toMatch(message);
  folder('c.jsonl', jsonLines(clicksOn(examples, 5)));
  const corrected = await train([...args, '--set', `outcomes.source.files=${folder('c.jsonl')}`]);
  expect(corrected).toMatchObject({ examples: 40_000, modelExamples: 40_000, positives: 8000 });
});

test('a file whose keys do not match fails the join before any of it is emitted, though other files do match', async () => {
  const folder = scratch();
  const days = [shownOn(0, 2000), shownOn(1, 2000)];
  const files = days.map((examples, day) => folder(`day-${day}.jsonl`, jsonLines(examples)));
  const outcomes = folder('b.jsonl', jsonLines([...clicksOn(days[0], 5), ...clicksOn(days[1], 5, upperCase)]));
  const settings = { ...settingsFor('', outcomes), source: { files } };
  await expect(joined(settings)).rejects.toThrow(/2000 examples in \S*day-1.jsonl.*"i1-0".*outcomes "I1-/);
});

test('a rare outcome among unknown keys, a file of negatives, and a quiet day that a heartbeat covers are joined', async () => {
  const folder = scratch();
  const long = shownOn(0, 40_000);
  const quiet = shownOn(1, 2000);
  const strangers = clicksOn(long, 20, upperCase);
  const run = async (parts, outcomes) => {
    const files = parts.map((examples, at) => folder(`part-${at}.jsonl`, jsonLines(examples)));
    return sum(
      (await joined({ ...settingsFor('', folder('b.jsonl', jsonLines(outcomes))), source: { files } })).labels,
    );
  };
  expect(await run([long], [...strangers, ...clicksOn(long, 39_000)])).toBe(1);
  const untilThen = [...strangers, ...clicksOn(long, 5)];
  await expect(run([long, quiet], untilThen)).rejects.toThrow(
    /outcomes end at 2024-03-01T01:06.*2000 examples come later/,
  );
  expect(await run([long, quiet], [...untilThen, { ts: START + 2 * DAY }])).toBe(8000);
  const [even, odd] = [0, 1].map((rest) => long.filter((_, n) => n % 2 === rest));
  expect(await run([even, odd], [...strangers, ...clicksOn(odd, 20)])).toBe(1000);
});

test('examples from a pipe that match nothing give no model', async () => {
  const folder = scratch();
  const examples = shownOn(0, 500);
  const pipeline = pipelineOf(folder, [], clicksOn(examples, 5, upperCase));
  const args = ['train', '-', '--pipeline', pipeline, '--out', folder('model')];
  const { code, stderr } = await freshet(args, { input: jsonLines(examples) });
  expect([code, existsSync(folder('model'))], stderr).toEqual([1, false]);
  expect(stderr).toMatch(/None of 500 examples in standard input/);
});

test.for([
  [{ label: 'value' }, {}, (n) => ({ value: 1.5 + n }), /outcomes hold "1.5" in "value", which the join would ignore/],
  [{}, {}, (n) => ({ clicked: n % 2 === 0 }), /outcomes hold "false" in "clicked"/],
  [{ positive: ['buy'] }, {}, (n) => ({ type: n % 2 ? 'view' : 'buy' }), /outcomes hold "view" in "type"/],
  [{ label: 'value' }, { value: 3 }, () => ({}), /examples hold "3" in "value", which the join would replace/],
  [{ label: 'bought' }, { bought: 0 }, (n) => ({ bought: 1, y: n }), undefined],
])('a label that the join would ignore is refused: %j %j', async ([input, inExample, inOutcome, message]) => {
  const folder = scratch();
  const examples = shownOn(0, 100);
  const files = [
    folder('a.jsonl', jsonLines(examples.map((one) => ({ ...one, ...inExample })))),
    folder('b.jsonl', jsonLines(clicksOn(examples, 5).map((one, n) => ({ ...one, ...inOutcome(n) })))),
  ];
  const result = joined(settingsFor(...files, {}, { input }));
  if (message) await expect(result).rejects.toThrow(message);
  else expect(sum((await result).labels)).toBe(20);
});

test('joined files that grow or move are learned once', async () => {
  const folder = scratch();
  const days = [shownOn(0, 1000), shownOn(1, 500)];
  const pipeline = pipelineOf(folder, days[0], clicksOn(days[0], 5));
  const learn = (name) => train([folder(name), '--pipeline', pipeline, '--state', folder('state'), '--workers', 1]);
  await learn('a.jsonl');
  pipelineOf(folder, days.flat(), clicksOn(days.flat(), 5));
  expect(await learn('a.jsonl')).toMatchObject({ examples: 500, positives: 100, modelExamples: 1500 });
  renameSync(folder('a.jsonl'), folder('moved.jsonl'));
  expect(await learn('moved.jsonl')).toMatchObject({ examples: 0, modelExamples: 1500 });
});
