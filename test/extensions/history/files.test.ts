import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { loadModel } from 'freshet';
import { expect, test } from 'vitest';
import { freshet, ROOT, scratch, start, succeed, train, until, weightsOf } from '../../support/cli.js';
import { snippet } from '../../support/docs.js';
import { expectRefusal, pipeTo } from '../../support/kafka/topics.js';
import { dataFile, needs } from '../../support/needs.js';
import { PYTHON } from '../../support/peers.mjs';
import { runShipped } from '../../support/shipped.js';
import { exactAuc } from '../../support/statistics.js';
import { asCsv, asJsonLines, featuresOf, payments, servedHistory } from './support.js';

const byCard = (op, more = {}) => ({ by: 'card', op, window: '30m', ...more });
const FEATURES = {
  uses: byCard('count'),
  large: byCard('count', { where: 'amount > 50' }),
  spent: byCard('sum', { of: 'amount' }),
  usual: byCard('mean', { of: 'amount' }),
  least: byCard('min', { of: 'amount' }),
  most: byCard('max', { of: 'amount' }),
  shops: byCard('distinct', { of: 'shop' }),
  rate: byCard('labelRate', { delay: '5m' }),
  gap: { by: 'card', op: 'sinceLast' },
  lastShop: { by: 'card', op: 'last', of: 'shop' },
};

const pipelineOf = (file, more = {}) => ({
  source: { files: [file] },
  input: { label: 'fraud', ignore: ['card', 'ts'] },
  history: { time: 'ts', features: FEATURES, derive: { unusual: 'amount / usual' } },
  ...more,
});

const countsOf = async (model) =>
  Object.fromEntries([...(await weightsOf(model))].map(([key, { count }]) => [key, count]));
const predictionsOf = async (model, file) =>
  (await succeed(['predict', model, file])).trimEnd().split('\n').map(Number);

test('every operation agrees with pandas', async (context) => {
  needs(context, 'pandas');
  const folder = scratch();
  const file = folder('payments.csv', asCsv(payments(4000)));
  const [rows, printed] = await Promise.all([
    featuresOf(folder('pipeline.yaml', pipelineOf(file))),
    pipeTo(PYTHON, [join(import.meta.dirname, 'windows.py'), file]),
  ]);
  const { exact, shorter, longer, recentUses } = JSON.parse(printed);
  expect(rows).toHaveLength(4000);
  expect(recentUses.filter((uses) => uses < 8).length).toBeGreaterThan(1000);
  const isClose = (a, b) => (typeof a === 'number' && typeof b === 'number' ? Math.abs(a - b) < 1e-3 : a === b);
  for (const [at, row] of rows.entries()) {
    // A key with few records keeps each of them, so its values are exact.
    const exactNames = recentUses[at] < 8 ? Object.keys(FEATURES) : ['gap', 'lastShop'];
    for (const name of exactNames)
      expect(isClose(row[name] ?? null, exact[at][name]), `${name} of row ${at}: ${row[name]}`).toBe(true);
    for (const name of ['uses', 'large', 'spent', 'most', 'shops']) {
      expect(row[name] ?? 0, `${name} of row ${at}`).toBeGreaterThanOrEqual((shorter[at][name] ?? 0) - 1e-3);
      expect(row[name] ?? 0, `${name} of row ${at}`).toBeLessThanOrEqual((longer[at][name] ?? 0) + 1e-3);
    }
    if (row.usual) expect(row.unusual).toBeCloseTo(row.amount / row.usual, 6);
  }
  const busy = [...rows.keys()].filter((at) => exact[at].uses > 30);
  expect(busy.length).toBeGreaterThan(300);
  const meanError = (name) =>
    busy.reduce((sum, at) => sum + Math.abs(rows[at][name] - exact[at][name]), 0) / busy.length;
  expect(meanError('usual')).toBeLessThan(1);
  expect(meanError('rate')).toBeLessThan(0.02);
});

test('workers, shards, formats, epochs and a resumed run all give the same values', async () => {
  const folder = scratch();
  const records = payments(6000);
  const pipeline = folder('pipeline.yaml', pipelineOf(folder('all.csv', asCsv(records))));
  const learn = async (name, ...args) => {
    await train([...args, '--pipeline', pipeline, '--out', folder(name)]);
    return countsOf(folder(name));
  };
  const halves = [records.slice(0, 3000), records.slice(3000)].map((half, at) => folder(`${at}.csv`, asCsv(half)));
  const [one, several, twice] = await Promise.all([
    learn('one', '--workers', 1),
    learn('several', folder('all.jsonl', asJsonLines(records)), '--workers', 3, '--shards', 3),
    learn('twice', '--epochs', 2),
    learn('half', halves[0], '--state', folder('state')),
  ]);
  expect(Object.keys(one).length).toBeGreaterThan(200);
  expect(several).toEqual(one);
  expect(twice).toEqual(Object.fromEntries(Object.entries(one).map(([key, count]) => [key, 2 * count])));
  expect(await learn('resumed', ...halves, '--state', folder('state'))).toEqual(one);
});

test.for(['linear', 'gbdt'])('--test, predict and a server carry the history of a %s model on', async (type) => {
  const folder = scratch();
  const records = payments(7000);
  const later = records.slice(6000);
  const [file, heldOut] = [folder('train.csv', asCsv(records.slice(0, 6000))), folder('test.csv', asCsv(later))];
  const model = folder('fraud.model');
  const settings = pipelineOf(file, { model: type === 'gbdt' ? { type, rounds: 20 } : {} });
  const pipeline = folder('pipeline.yaml', settings);
  const { test: tested } = await train(['--pipeline', pipeline, '--test', heldOut, '--out', model]);
  const stored = readFileSync(model);
  const server = start(['serve', model, '--listen', '127.0.0.1:0']);
  const [predictions, offline] = await Promise.all([
    predictionsOf(model, heldOut),
    featuresOf(pipeline, file, heldOut),
  ]);
  expect(tested.auc).toBeGreaterThan(0.72);
  const labels = later.map(({ fraud }) => fraud);
  expect(exactAuc(predictions, labels)).toBeCloseTo(tested.auc, 2);
  expect(readFileSync(model).equals(stored)).toBe(true);

  const url = await server.url();
  const request = { ...later[0], fraud: undefined, uses: 1000 };
  const [first, again] = await until('the model', () => servedHistory(url, [request, request]));
  expect(first).toEqual(Object.fromEntries(Object.keys(FEATURES).map((name) => [name, offline[6000][name] ?? null])));
  expect(again).toEqual(first);
  const body = JSON.stringify({ instances: [request] });
  const answer = await (await fetch(`${url}/v1/predict`, { method: 'POST', body })).json();
  expect(answer.predictions[0]).toBeCloseTo(predictions[0], 6);

  const [now, keyless] = await servedHistory(url, [{ card: 'c0', amount: 1 }, { amount: 1 }]);
  expect(now.uses).toBe(0);
  expect(now.gap).toBeGreaterThan((Date.now() - records.at(-1).ts) / 1000 - 60);
  expect(keyless.uses).toBeNull();
  await expect(servedHistory(url, [{ card: 'c0', ts: 'soon' }])).rejects.toThrow(/ts.*soon/);
  expect((await (await fetch(`${url}/v1/model`)).json()).historyAgeSeconds).toBeLessThan(120);
});

test('rows that the history already holds are scored without it, so that none sees its own label', async () => {
  const folder = scratch();
  const records = payments(3000).map((row, at) => ({ ...row, card: `c${at}` }));
  const file = folder('payments.csv', asCsv(records));
  const history = {
    time: 'ts',
    features: { rate: { by: 'card', op: 'labelRate', window: '7d' }, uses: byCard('count') },
  };
  const pipeline = folder('pipeline.yaml', pipelineOf(file, { history }));
  await train(['--pipeline', pipeline, '--out', folder('first.model')]);
  await train([
    '--pipeline',
    pipeline,
    '--set',
    `model.from=${folder('first.model')}`,
    '--out',
    folder('second.model'),
  ]);
  expect(Object.keys(await countsOf(folder('second.model'))).sort()).toEqual(
    Object.keys(await countsOf(folder('first.model'))).sort(),
  );
  const lastRows = folder('last.csv', asCsv(records.slice(-100)));
  expect((await freshet(['predict', folder('first.model'), lastRows])).stderr).toMatch(/their history starts empty/);
});

test('bad records and wrong clocks leave the other records’ values alone', async () => {
  const folder = scratch();
  const records = payments(2000);
  const odd = [
    { ...records[0], ts: Date.UTC(2099, 0, 1) },
    { ...records[0], ts: Date.UTC(2001, 0, 1) },
    { ...records[1000], ts: undefined },
    { ...records[1000], amount: 'much' },
  ].map((record) => ({ ...record, shop: 'odd' }));
  const history = { time: 'ts', features: { uses: FEATURES.uses, spent: FEATURES.spent, rate: FEATURES.rate } };
  const pipeline = folder('pipeline.yaml', pipelineOf(folder('clean.jsonl', asJsonLines(records)), { history }));
  const disturbed = folder('odd.jsonl', asJsonLines(records.toSpliced(1001, 0, ...odd)));
  const [clean, rows, run] = await Promise.all([
    featuresOf(pipeline),
    featuresOf(pipeline, disturbed),
    freshet(['train', disturbed, '--pipeline', pipeline, '--json']),
  ]);
  const uses = (list) => list.map((row) => row.uses);
  const differences = uses(rows.filter(({ shop }) => shop !== 'odd')).map((count, at) => count - clean[at].uses);
  expect(differences.filter((difference, at) => Math.abs(difference) > 0.1 * clean[at].uses)).toEqual([]);
  expect(JSON.parse(run.stdout).examples).toBe(2002);
  expect(run.stderr).toMatch(/line 1004.*column "ts" has no value/);
});

test('a feature that is added keeps the model, and a challenger can try it first', async () => {
  const folder = scratch();
  const records = payments(9000);
  const days = [0, 1].map((day) => folder(`${day}.csv`, asCsv(records.slice(3000 * day, 3000 + 6000 * day))));
  const input = { label: 'fraud', ignore: ['card', 'ts'] };
  const common = { source: { files: [days[0]] }, input, state: { dir: folder('state') } };
  await train(['--pipeline', folder('before.yaml', common), '--state', folder('state')]);
  const trial = folder('after.yaml', {
    ...common,
    history: { time: 'ts', features: { gap: FEATURES.gap } },
    input: { ...input, ignore: [...input.ignore, 'gap'] },
    challengers: { withGap: { input: { ignore: input.ignore } } },
  });
  const { modelExamples, models } = await train([...days, '--pipeline', trial, '--state', folder('state')]);
  expect(modelExamples).toBe(9000);
  expect(models[0].progressive.auc).toBeLessThan(0.56);
  expect(models[1].progressive.auc).toBeGreaterThan(0.72);
});

test('data that history cannot use is refused, with the cause', async () => {
  const folder = scratch();
  const records = payments(3000);
  const file = folder('payments.csv', asCsv(records));
  const refusal = (name, changes, data = file) =>
    freshet(['train', data, '--pipeline', folder(name, pipelineOf(file, { history: { time: 'ts', ...changes } }))]);
  const byShop = folder('by-shop.csv', asCsv(records.toSorted((a, b) => a.shop.localeCompare(b.shop))));
  const reversed = folder('reversed.csv', asCsv(records.slice(0, 60).reverse()));
  const [unsorted, newestFirst, misspelt, leaking, taken] = await Promise.all([
    refusal('a.yaml', { features: FEATURES }, byShop),
    refusal('e.yaml', { features: { gap: byCard('sinceLast', { window: '10s' }) } }, reversed),
    refusal('b.yaml', { features: { uses: { ...FEATURES.uses, by: 'crad' } } }),
    refusal('c.yaml', { features: { uses: { ...FEATURES.uses, by: ['card', 'fraud'] } } }),
    refusal('d.yaml', { features: { amount: FEATURES.usual } }),
  ]);
  expectRefusal(unsorted, 2, /history needs the rows in time order.*by-shop.csv, line \d+.*Sort/);
  expectRefusal(newestFirst, 2, /history needs the rows in time order.*reversed.csv, line \d+/);
  expectRefusal(misspelt, 2, /history.features.uses.by.*"crad".*"card"/);
  expectRefusal(leaking, 2, /history.features.uses: reads the label "fraud"/);
  expectRefusal(taken, 2, /history.features.amount.*another name/);
});

test('a key that a table pads with zeros is found by a request that does not', async () => {
  const folder = scratch();
  const records = payments(300).map((record, at) => ({ ...record, card: `0${2130 + (at % 5)}` }));
  const history = { time: 'ts', features: { uses: byCard('count', { window: '30d' }) } };
  const pipeline = folder('pipeline.yaml', pipelineOf(folder('payments.csv', asCsv(records)), { history }));
  await train(['--pipeline', pipeline, '--out', folder('zip.model')]);
  const model = await loadModel(folder('zip.model'));
  const { ts } = records.at(-1);
  const explained = await model.explain([2134, '02134', 9].map((card) => ({ card, ts })));
  expect(explained.map((one) => one.history.uses)).toEqual([60, 60, 0]);
  // The key is all that such a request needs, although the model ignores its column.
  const [seen, unseen] = await model.predict([
    { card: 2134, ts },
    { card: 9, ts },
  ]);
  expect(seen).not.toBe(unseen);
  await model.close();
});

test('the leaves of trees need the history that the trees were fitted with', async () => {
  const folder = scratch();
  const file = folder('payments.csv', asCsv(payments(1500)));
  const learn = (name, model, features) => {
    const history = features && { time: 'ts', features };
    return freshet([
      'train',
      '--pipeline',
      folder(`${name}.yaml`, pipelineOf(file, { model, history })),
      '--out',
      folder(name),
    ]);
  };
  await learn('trees', { type: 'gbdt', rounds: 3 }, { gap: FEATURES.gap });
  const model = { leaves: folder('trees') };
  const [same, other, none] = await Promise.all([
    learn('same', model, { uses: FEATURES.uses, gap: FEATURES.gap }),
    learn('other', model, { gap: { ...FEATURES.gap, by: 'shop' } }),
    learn('none', model, undefined),
  ]);
  expect(same.code, same.stderr).toBe(0);
  for (const refused of [other, none]) expectRefusal(refused, 2, /model.leaves: .*history.features.gap. Declare it/);
});

test('history lifts the held-out AUC of flights to 0.76', async (context) => {
  needs(context, 'data');
  const folder = scratch();
  const [header, ...rows] = gunzipSync(readFileSync(dataFile('flights.csv.gz')))
    .toString()
    .trimEnd()
    .split('\n');
  const write = (name, part) => folder(name, `${[header, ...part].join('\n')}\n`);
  const pipeline = folder('flights.yaml', snippet('history.md', 'What it gains', 'yaml'));
  const [file, heldOut] = [write('flights.csv', rows.slice(0, 250_000)), write('test.csv', rows.slice(250_000))];
  const { test: tested } = await train([file, '--pipeline', pipeline, '--test', heldOut]);
  expect(tested.auc).toBeGreaterThan(0.76);
});

test('the shipped fraud pipeline passes its tests, and gains from history', async () => {
  const folder = scratch();
  const simulated = await pipeTo(process.execPath, [join(ROOT, 'pipelines/fraud-simulator.mjs'), 12]);
  const file = folder('payments.jsonl', simulated);
  const { code, stdout, stderr } = await runShipped('fraud.yaml', folder).exited;
  expect(code, stderr).toBe(0);
  await succeed(['test', folder('fraud.yaml')]);
  const plain = await train([file, '--label', 'fraud', '--ignore', 'card']);
  expect(JSON.parse(stdout).progressive.auc).toBeGreaterThan(plain.progressive.auc + 0.1);
});
