import { readFileSync } from 'node:fs';
import { createPipeline, loadModel } from 'freshet';
import { expect, test } from 'vitest';
import { grpcCall, PREDICT, serve } from '../../serving/support.js';
import { metricValue, scratch, succeed, until } from '../../support/cli.js';
import { needs } from '../../support/needs.js';
import { seededRandom } from '../../support/statistics.js';

const EXPLORE = { type: 'epsilon', epsilon: 0.6 };
/** These columns have the names of the log's own members. */
const ADS = ['a', 'b', 'c'].map((id) => ({ id, version: `v${id}` }));
const RATES = [0.1, 0.6, 0.3];
const OUTCOMES = { key: 'id', time: 'ts', wait: '1m' };

const linesOf = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');
const entriesIn = (path) => readFileSync(path, 'utf8').trimEnd().split('\n').map(JSON.parse);

async function learn(settings, out) {
  const pipeline = await createPipeline({ training: { workers: 1 }, ...settings });
  return pipeline.run({ out });
}

/** Returns the clicks of a log's entries, and a last heartbeat. */
function clicksOf(entries, rates) {
  const random = seededRandom(3);
  const clicked = entries.filter(({ choice }) => random() < rates[choice]);
  return [...clicked.map(({ id, ts }) => ({ id, ts: ts + 1000 })), { ts: Date.now() + 120_000 }];
}

test('a server starts cold, its log is learned as it stands, and every transport then draws the same choice', async (context) => {
  needs(context, 'grpcurl');
  const folder = scratch();
  const [log, model] = [folder('log.jsonl'), folder('ads.model')];
  const serving = { explore: EXPLORE, log: { file: log }, reloadEvery: '50ms' };
  const pipeline = folder('ads.json', { name: 'ads', source: { files: [log] }, publish: { file: model }, serving });
  const server = serve(pipeline, '--grpc', '127.0.0.1:0');
  const visitor = { probability: 'high', record: 'r' };
  const ask = (id, more?) => server.post('predict', { id, context: visitor, candidates: ADS, ...more });
  const askGrpc = async (id, top?) => {
    const candidates = ADS.map((fields) => ({ fields }));
    return grpcCall(await server.grpcAddress(), PREDICT, { id, top, context: { fields: visitor }, candidates });
  };

  const cold = await ask('cold-0');
  expect(cold).toMatchObject({
    status: 200,
    id: 'cold-0',
    version: '0',
    probability: 1 / 3,
    predictions: [null, null, null],
  });
  expect(await askGrpc('cold-0')).toEqual({
    id: 'cold-0',
    model: 'ads',
    version: '0',
    probability: 1 / 3,
    ranking: cold.ranking,
  });
  expect((await fetch(`${await server.address()}/readyz`)).status).toBe(200);
  expect((await server.post('predict', { instances: ADS })).status).toBe(503);
  const refused = await Promise.all([
    ask(''),
    ask({}),
    ask('x', { top: 0 }),
    ask('x', { candidates: undefined, instances: ADS }),
    server.post('predict', '{"candidates": [{"ad": nope}]}'),
  ]);
  expect(refused.map(({ status, error }) => [status, error.field ?? error.instance])).toEqual(
    ['id', 'id', 'top', 'id', 0].map((place) => [400, place]),
  );
  for (let id = 1; id < 100; id++) await ask(`cold-${id}`);
  await until('the log', () => entriesIn(log).length === 100);

  // Another server has logged ten of the decisions again.
  const entries = entriesIn(log);
  const files = [log, folder('other.jsonl', linesOf(entries.slice(-10)))];
  const clicks = clicksOf(entries, RATES);
  const outcomes = { ...OUTCOMES, source: { files: [folder('clicks.jsonl', linesOf(clicks))] } };
  const summary = await learn({ name: 'ads', source: { files }, outcomes }, model);
  expect(summary).toMatchObject({ examples: 100, rejected: 0, positives: clicks.length - 1 });

  const library = await loadModel(model, { serving: { explore: EXPLORE } });
  const [{ contributions }] = await library.explain([ADS[1]], visitor);
  expect(contributions.map(({ feature }) => feature).sort()).toEqual([
    '(bias)',
    'id=b',
    'probability=high',
    'record=r',
    'version=vb',
  ]);
  const columns = await library.predict([{ id: 'a', ts: 1, prediction: 1, choice: 1, model: 'ads' }]);
  expect(columns.unknownFields).toEqual(['ts', 'prediction', 'choice', 'model']);

  await server.ready();
  // The retry gets the choice that is in the log, although there is a model now.
  expect(await ask('cold-0', { top: 1 })).toMatchObject({ probability: 1 / 3, ranking: [cold.ranking[0]] });
  const choices = new Set();
  for (let id = 0; id < 20; id++) {
    const { status, ...answer } = await ask(id);
    expect(await library.choose(ADS, visitor, { id })).toEqual({ ...answer, unknownFields: [] });
    expect(answer.probability).toBeCloseTo(answer.ranking[0] === 1 ? 0.6 : 0.2, 12);
    choices.add(answer.ranking[0]);
  }
  expect(choices.size).toBe(3);
  const { ranking, probability } = await library.choose(ADS, visitor, { id: 'by gRPC', top: 2 });
  expect(ranking).toHaveLength(2);
  expect(await askGrpc('by gRPC', 2)).toMatchObject({ ranking, probability });
  expect(metricValue(await server.metrics(), 'freshet_decisions_total', 'repeated')).toBe(2);
  const { id } = await ask(undefined);
  expect((await server.stop()).code).toBe(0);
  expect(entriesIn(log)).toHaveLength(122);
  expect(entriesIn(log).at(-1)).toMatchObject({ id, version: library.version, candidates: ADS, context: visitor });
});

test('learning and evaluation use the history values that were served', async () => {
  const folder = scratch();
  const [log, model] = [folder('log.jsonl'), folder('ads.model')];
  const history = { time: 'ts', features: { shown: { by: 'ad', op: 'count', window: '1h' } } };
  const ads = ['a', 'b', 'c'].map((ad) => ({ ad }));
  const past = Array.from({ length: 300 }, (_, row) => {
    const place = [0, 1, 1, 2, 2, 2][row % 6];
    return { ts: Date.now() - 1000 * (300 - row), ...ads[place], label: Number(place === 1) };
  });
  await learn({ source: { files: [folder('past.jsonl', linesOf(past))] }, input: { ignore: ['ts'] }, history }, model);
  const library = await loadModel(model, { serving: { explore: EXPLORE, log: { file: log } } });
  await Promise.all(Array.from({ length: 600 }, (_, id) => library.choose(ads, undefined, { id })));
  await library.close();
  const entries = entriesIn(log);
  expect(entries.map((entry) => entry.history.shown)).toEqual(entries.map(({ choice }) => 50 * (choice + 1)));

  const clicks = folder('clicks.jsonl', linesOf(clicksOf(entries, RATES)));
  // The renamed feature is the logged one. The one that has its name now is not, and is computed.
  const features = { renamed: history.features.shown, shown: { by: 'ad', op: 'count', window: '2h' } };
  const outcomes = { ...OUTCOMES, source: { files: [clicks] } };
  const pipeline = folder('loop.json', { source: { files: [log] }, outcomes, history: { features } });
  const rows = (await succeed(['features', pipeline])).trimEnd().split('\n').map(JSON.parse);
  expect(rows.map(({ renamed }) => renamed)).toEqual(entries.map((entry) => entry.history.shown));
  expect(rows[0]).toEqual({
    ...entries[0].record,
    renamed: entries[0].history.shown,
    shown: 0,
    label: expect.any(Number),
  });

  const report = JSON.parse(
    await succeed(['evaluate', model, log, '--outcomes', clicks, '--set', 'outcomes.wait=1m', '--json']),
  );
  const clicked = new Set(entriesIn(clicks).map(({ id }) => id));
  const matches = entries.filter(({ choice }) => choice === 1);
  const rate = matches.filter(({ id }) => clicked.has(id)).length / matches.length;
  expect(report).toMatchObject({
    decisions: 600,
    matches: matches.length,
    snips: { value: expect.closeTo(rate, 10) },
  });
  for (const { low, high } of [report.snips, report.doublyRobust])
    expect([low < RATES[1], RATES[1] < high]).toEqual([true, true]);
  expect(report.difference.low).toBeGreaterThan(0);
});

test('a log of VW text is learned, and one without exploration cannot judge a model that chooses otherwise', async () => {
  const folder = scratch();
  const log = folder('log.jsonl');
  const ads = ['|ad a', '|ad b'];
  const rows = (liked) =>
    Array.from({ length: 100 }, (_, row) => `${row % 2 === liked ? 1 : -1} |user u ${ads[row % 2]}\n`).join('');
  await learn({ source: { files: [folder('past.vw', rows(0))] } }, folder('old.model'));
  const library = await loadModel(folder('old.model'), { serving: { log: { file: log } } });
  for (let id = 0; id < 100; id++) await library.choose(id % 2 ? ads : [ads[1]], '|user u', { id });
  await library.close();
  const clicks = entriesIn(log).filter(({ record }) => record === '|user u |ad b');
  const outcomes = {
    ...OUTCOMES,
    source: { files: [folder('clicks.jsonl', linesOf(clicks.map(({ id, ts }) => ({ id, ts }))))] },
  };
  expect(await learn({ source: { files: [log] }, outcomes }, folder('new.model'))).toMatchObject({
    examples: 100,
    positives: 50,
  });
  const pipeline = folder('loop.json', { source: { files: [log] }, outcomes });
  expect(await succeed(['evaluate', folder('new.model'), log, '--pipeline', pipeline])).toMatch(
    /cannot tell.*without exploration, and the model chooses otherwise in 50 of 100 decisions/,
  );
});

test('settings that cannot work are refused', async () => {
  const source = { kafka: { brokers: '127.0.0.1:9092', topic: 'decisions' } };
  const cases = [
    [{ explore: { type: 'squarecb', epsilon: 0.1 } }, /serving.explore.epsilon: is for the type epsilon/],
    [{ explore: { type: 'epsilon', epsilon: 2 } }, /serving.explore.epsilon/],
    [{ log: {} }, /exactly one of topic and file/],
    [{ log: { file: 's3://logs/decisions' } }, /serving.log.file cannot be on s3/],
    [{ log: { topic: 'decisions' } }, /is the source, and decisions have no labels/],
  ];
  for (const [serving, message] of cases) await expect(createPipeline({ source, serving })).rejects.toThrow(message);
});
