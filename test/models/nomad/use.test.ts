import { cpSync, readFileSync } from 'node:fs';
import Ajv from 'ajv/dist/2020.js';
import { loadModel } from 'freshet';
import { expect, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { grpcCall, grpcurl, serve } from '../../serving/support.js';
import { fixture, freshet, scratch, succeed, train } from '../../support/cli.js';
import { needs } from '../../support/needs.js';
import { planted, set, tableOf } from './support.js';

const NOMAD = ['--model', 'nomad', '--workers', 1, ...set('model.rank=5')];
const numbers = (text) => text.trimEnd().split('\n').map(Number);
const dot = (a, b) => a.reduce((sum, value, at) => sum + value * b[at], 0);

/** The exported table, by kind and id. */
async function factorsOf(source, out) {
  await succeed(['export', source, '--factors', '--out', out]);
  const rows = readFileSync(out, 'utf8').trimEnd().split('\n').slice(1);
  const table = { global: new Map(), user: new Map(), item: new Map() };
  for (const [, kind, id = '', rest] of rows.map((row) => /^(\w+),(?:"(.*)")?,(.*)$/.exec(row))) {
    const [count, bias, ...factors] = rest.split(',').map(Number);
    table[kind].set(id.replaceAll('""', '"'), { count, bias, factors });
  }
  return table;
}

test('predict, serve and the library all answer what the exported factors say', async (context) => {
  const folder = scratch();
  const odd = [
    ['007', '"Amélie, ""2001"""', 0],
    ['7', 'i1', 1],
    ['9007199254740993', 'i1', 5],
    ['7', 'i1', 4.5],
  ];
  const ratings = [...planted({ users: 50, items: 40 }), ...odd];
  const bad = ['u1,i1,NaN', ',i2,3', 'u1,i2,good'];
  const data = folder('ratings.csv', tableOf([...ratings, ...bad], 'userId,movieId,rating'));
  const summary = await train([data, ...NOMAD, '--out', folder('model')]);
  expect(summary).toMatchObject({ examples: ratings.length, ratings: ratings.length - 1, users: 53, items: 41 });
  expect(summary.rejectedBy).toEqual({ non_finite: 1, malformed: 1, label: 1 });
  const { global, user: users, item: items } = await factorsOf(folder('model'), folder('factors.csv'));
  const values = ratings.map((row) => row[2]).toSpliced(-3, 1);
  const mean = global.get('').bias;
  expect(mean).toBeCloseTo(values.reduce((a, b) => a + b) / values.length, 5);
  const nothing = { bias: 0, factors: Array(5).fill(0) };
  const marginOf = (user, item, w = users.get(user) ?? nothing, h = items.get(item) ?? nothing) =>
    mean + w.bias + h.bias + dot(w.factors, h.factors);
  const expected = (user, item) =>
    expect.closeTo(Math.max(Math.min(...values), Math.min(Math.max(...values), marginOf(user, item))), 4);
  // 0 is a rating, and the later of a pair's two counts.
  expect(marginOf('007', 'Amélie, "2001"')).toBeLessThan(mean - 1);
  expect(marginOf('7', 'i1')).toBeGreaterThan(mean);
  expect(users.get('7').count).toBe(1);

  const pairs = [
    ['u1', 'i2'],
    ['007', 'i3'],
    ['nobody', 'i3'],
    ['u2', 'nothing'],
    ['nobody', 'nothing'],
  ];
  const answers = pairs.map(([user, item]) => expected(user, item));
  expect(numbers(await succeed(['predict', folder('model'), folder('pairs', pairs.join('\n'))]))).toEqual(answers);
  const model = await loadModel(folder('model'));
  expect(await model.predict(pairs.map(([user, item]) => ({ user, item })))).toEqual(answers);
  const server = serve(folder('model'), '--grpc', '127.0.0.1:0');
  const asked = await server.post('predict', { instances: pairs.map(([userId, movieId]) => ({ userId, movieId })) });
  expect(asked.predictions).toEqual(answers);
  const [{ margin, baseline, contributions }] = await model.explain([{ user: 'u1', item: 'i2' }]);
  expect(contributions.map(({ feature }) => feature).sort()).toEqual(['item=i2', 'user=u1', 'user=u1 × item=i2']);
  expect(contributions.reduce((sum, one) => sum + one.contribution, baseline)).toBeCloseTo(margin, 6);

  const best = (score, leftOut) =>
    [...items.keys()].filter((item) => !leftOut.includes(item)).sort((a, b) => score(b) - score(a));
  const ids = (answer) => answer.items.map(({ item }) => item);
  const rated = ratings.filter(([user]) => user === 'u1').map(([, item]) => item);
  const unseen = best((item) => marginOf('u1', item), rated);
  const top = await server.post('recommend', { user: 'u1' });
  expect(top).toMatchObject({
    known: true,
    items: unseen.slice(0, 10).map((item) => ({ item, prediction: expected('u1', item) })),
  });
  expect(ids(await model.recommend('u1', { count: 1000, exclude: [unseen[0]] }))).toEqual(unseen.slice(1));
  expect(ids(await model.recommend('u1', { count: 1000, includeRated: true, minRatings: 2 }))).toHaveLength(40);
  const unknown = await server.post('recommend', { user: 'nobody', count: 3 });
  expect([unknown.known, ids(unknown)]).toEqual([false, best((item) => items.get(item).bias, []).slice(0, 3)]);
  expect((await server.post('recommend', '{"user":9007199254740993}')).known).toBe(true);
  const cosine = (item, a = items.get('i5').factors, b = items.get(item).factors) =>
    dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
  const alike = await server.post('similar', { item: 'i5', count: 4 });
  expect(alike.items).toEqual(
    best(cosine, ['i5'])
      .slice(0, 4)
      .map((item) => ({ item, similarity: expect.closeTo(cosine(item), 4) })),
  );
  expect(await model.similar('nothing')).toMatchObject({ known: false, items: [] });

  for (const [body, field] of [
    [{}, 'user'],
    [{ user: 'u1', count: 0 }, 'count'],
    [{ user: {} }, 'user'],
    [{ user: 1, k: 3 }, 'k'],
  ])
    expect(await server.post('recommend', body)).toMatchObject({ status: 400, error: { field } });
  expect(await server.post('predict', { instances: [{ user: 'u1' }] })).toMatchObject({
    status: 400,
    error: { field: 'item' },
  });
  const document = await (await fetch(`${await server.address()}/openapi.json`)).json();
  const ajv = new Ajv({ strict: false }).addSchema(document, 'api');
  const fits = (name, value) => ajv.validate({ $ref: `api#/components/schemas/${name}` }, value);
  expect([fits('Recommendations', top), fits('Similarities', alike), fits('Similarities', top)]).toEqual([
    true,
    true,
    false,
  ]);

  expect(await succeed(['inspect', folder('model')])).toMatch(/nomad model of rank 5.*\n.* of 41 items by 53 users/);
  const weights = (await succeed(['inspect', folder('model'), '--weights']))
    .split('\n')
    .map((line) => line.split('\t'));
  expect(
    weights
      .find((cells) => cells[3] === 'user=007')
      .slice(1, 3)
      .map(Number),
  ).toEqual([users.get('007').bias, 1]);

  needs(context, 'grpcurl');
  const address = await server.grpcAddress();
  const calls = 'freshet.v1.Predictor';
  const overGrpc = async (call, request) => ({
    status: 200,
    ...(await grpcCall(address, `${calls}/${call}`, request)),
  });
  const chosen = { user: 'u1', count: 50, exclude: ['i3'], minRatings: 2, includeRated: true };
  expect(await overGrpc('Recommend', { user: 'u1' })).toEqual(top);
  expect(await overGrpc('Recommend', chosen)).toEqual(await server.post('recommend', chosen));
  expect(await overGrpc('Similar', { item: 'i5', count: 4 })).toEqual(alike);
  const refused = await grpcurl(address, `${calls}/Recommend`, { user: 'u1', count: 1001 });
  expect(refused.stderr).toMatch(/InvalidArgument.*count: expected a whole number from 1 to 1000/s);
});

test('columns are found by name or by setting, storage is sparse, and training can start from a model', async () => {
  const folder = scratch();
  // A dense table of these would have 400 million cells.
  const lines = Array.from({ length: 20_000 }, (_, n) =>
    JSON.stringify({ who: `u${n}`, ad: { id: n }, stars: n % 5, user_age: 30 }),
  );
  const data = folder('sparse.jsonl', lines.join('\n'));
  const refused = await freshet(['train', data, ...NOMAD, ...set('ratings.user=who')]);
  expect([refused.code, refused.stderr]).toEqual([
    2,
    expect.stringMatching(/No column is clearly the item. Set ratings.item/),
  ]);
  const named = [...NOMAD, '--epochs', 2, ...set('ratings.user=who', 'ratings.item=ad.id', 'memory.max=32MB')];
  expect(await train([data, ...named, '--out', folder('model')])).toMatchObject({
    users: 20_000,
    items: 20_000,
    epoch: 2,
  });
  const more = folder('more.jsonl', '{"who":"new","ad":{"id":3},"stars":2}\n');
  expect(await train([more, ...named, ...set(`model.from=${folder('model')}`)])).toMatchObject({
    users: 20_001,
    items: 20_000,
  });
});

test.for([
  [{ model: { type: 'nomad', loss: 'logistic' } }, /nomad has squared loss/],
  [{ model: { type: 'nomad', optimizer: { learningRate: 0.1 } } }, /nomad has model.learningRate/],
  [{ model: { type: 'nomad' }, refit: { every: '1m' } }, /ratings.window/],
  [{ ratings: { window: 5 } }, /ratings: is for model.type nomad/],
  [{ peers: { addresses: ['127.0.0.1:1'], index: 0 } }, /peers: is for solvers/],
])('%j is refused', ([settings, message]) => {
  expect(() => parsePipeline({ source: { files: ['a'] }, ...settings }, 'the test')).toThrow(message);
});

test('the stored samples of a ratings model and of its checkpoint predict as they did', async () => {
  const folder = scratch();
  const sample = (name) => fixture(`formats/ratings/${name}`);
  const recorded = numbers(readFileSync(sample('predictions.txt'), 'utf8')).map((value) => expect.closeTo(value, 5));
  cpSync(sample('state'), folder('state'), { recursive: true });
  await succeed(['export', folder('state'), '--out', folder('model')]);
  const pairs = readFileSync(sample('pairs.csv'), 'utf8')
    .trimEnd()
    .split('\n')
    .map((line) => line.split(','));
  for (const path of [sample('ratings.model'), folder('model')])
    expect(await (await loadModel(path)).predict(pairs.map(([user, item]) => ({ user, item })))).toEqual(recorded);
});
