import { readFileSync } from 'node:fs';
import { createPipeline, loadModel } from 'freshet';
import { expect, test } from 'vitest';
import { loadConfig } from '../../../src/app/settings/load.js';
import { PATIENT, withClient } from '../../serving/support.js';
import { freshet, scratch, succeed, train, until } from '../../support/cli.js';
import { snippet } from '../../support/docs.js';
import { connect, isCaughtUp, service, uniqueName } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { seeded, toCsv, toJsonLines } from '../support.js';

const linesOf = (text) => text.trimEnd().split('\n');
const objectsOf = (text) => linesOf(text).map((line) => JSON.parse(line));

/** Only the comparison of `a` with `b` tells the label. */
function events(count, seed = 1) {
  const random = seeded(seed);
  return Array.from({ length: count }, (_, n) => {
    const a = Math.round(1000 * random());
    const b = a + (random() < 0.5 ? 1 : -1);
    return { event: n % 5 === 0 ? 'view' : 'order', a, b, delay: a > b ? 30 : 0 };
  });
}
const INPUT = { filter: 'event == "order"', derive: { above: 'a > b', late: 'delay > 15' }, label: 'late' };
const REQUESTS = [
  { a: 5, b: 4 },
  { a: 4, b: 5, event: 'view' },
];

test('the example of the manual runs', async () => {
  const folder = scratch();
  const pipeline = folder('orders.yaml', snippet('expressions.md', 'An example', 'yaml'));
  folder('events.csv', /<<EOF\n(.*)EOF/s.exec(snippet('expressions.md', 'An example', 'sh'))[1]);
  const [features, passed, failed] = await Promise.all([
    succeed(['features', pipeline]),
    succeed(['test', pipeline]),
    freshet(['test', pipeline, '--set', 'input.derive.share=limit / amount']),
  ]);
  expect(objectsOf(features)).toMatchObject([
    { event: 'order', amount: 50, ts: '2024-03-08T17:30:00Z', share: 0.25, hour: 12, site: 'shop.example', late: true },
    { amount: 30, share: null, hour: 13, site: null, late: false },
  ]);
  expect(passed).toContain('2 of 2 tests passed');
  expect(failed).toMatchObject({ code: 1, stdout: expect.stringContaining('FAIL test 1\n  share is 2, and not 0.5') });
});

test('an expression that YAML would read as a tag is refused', async () => {
  const pipeline = scratch()('p.yaml', 'source: { files: [a] }\ninput:\n  filter: !bot && n > 5\n');
  await expect(loadConfig(pipeline, {})).rejects.toThrow('input.filter starts with "!"');
});

test('trees learn from raw events, and their model file scores raw events', async () => {
  const folder = scratch();
  const data = folder('events.csv', toCsv(events(500)));
  const pipeline = folder('p.yaml', { source: { files: [data] }, input: INPUT, model: { type: 'gbdt' } });
  const summary = await train([data, '--pipeline', pipeline, '--workers', 1, '--out', folder('model')]);
  expect(summary).toMatchObject({ examples: 400, filtered: 100 });
  const model = await loadModel(folder('model'));
  const [above, below] = await model.predict(REQUESTS);
  await model.close();
  expect([above > 0.9, below < 0.1]).toEqual([true, true]);
  const { stdout, stderr } = await freshet(['predict', folder('model'), '-'], { input: 'a,b,event\n5,4,\n4,5,view\n' });
  expect(linesOf(stdout).map(Number)).toEqual([above, Number.NaN]);
  expect(stderr).not.toContain('WARN');
});

test('a ratings model reads derived columns', async () => {
  const folder = scratch();
  const plays = events(300).map(({ event, a, delay }) => ({ event, who: `U${a % 7}`, song: a % 11, seconds: delay }));
  const input = { filter: INPUT.filter, derive: { user: 'who.lower()', rating: 'seconds / 10' } };
  const settings = { source: { files: [folder('plays.csv', toCsv(plays))] }, input, model: { type: 'nomad' } };
  const pipeline = await createPipeline({ ...settings, training: { workers: 1, epochs: 2 } });
  expect(await pipeline.run({ out: folder('model') })).toMatchObject({ examples: 240, filtered: 60 });
  const model = await loadModel(folder('model'));
  const [upper, lower, stranger] = await model.predict(['U1', 'u1', 'x'].map((who) => ({ who, song: 2 })));
  await model.close();
  expect([upper === lower, upper === stranger]).toEqual([true, false]);
});

test('files are joined by a derived key, and check finds a misspelt column in any section', async () => {
  const folder = scratch();
  const shown = Array.from({ length: 60 }, (_, n) => ({ event: 'shown', user: n, item: n % 4, ts: 1.7e9 + n }));
  const bought = shown.filter(({ item }) => item === 0).map((event) => ({ ...event, event: 'bought' }));
  const data = folder('events.jsonl', toJsonLines([...shown, ...bought].sort((a, b) => a.ts - b.ts)));
  const derive = { pair: 'user + ":" + item' };
  const pipeline = folder('p.yaml', {
    source: { files: [data] },
    input: { filter: 'event == "shown"', derive },
    outcomes: {
      source: { files: [data] },
      key: 'pair',
      time: 'ts',
      wait: '1m',
      input: { filter: 'event == "bought"', derive },
    },
  });
  const misspelt = ['evaluation.by=itme', 'input.derive.x=coupon', 'challengers.c.input.numeric=[nothing]'];
  const [features, good, bad, badOutcomes] = await Promise.all([
    succeed(['features', pipeline]),
    succeed(['check', pipeline]),
    freshet(['check', pipeline, ...misspelt.flatMap((setting) => ['--set', setting])]),
    freshet(['check', pipeline, '--set', 'outcomes.input.filter=evnt == "bought"']),
  ]);
  expect(objectsOf(features).map(({ pair, label }) => [pair, label])).toEqual(
    shown.map(({ user, item }) => [`${user}:${item}`, Number(item === 0)]),
  );
  expect(good).toContain('computed: pair = "0:0"');
  expect(good).toContain('The filter drops 15 of the first 75 records');
  expect([bad.code, badOutcomes.code]).toEqual([2, 2]);
  expect(bad.stderr).toMatch(
    /input.derive.x: .*"coupon".*\nevaluation.by: .*"itme".*\nchallengers.c.input.numeric: .*"nothing"/,
  );
  expect(badOutcomes.stderr).toContain('outcomes.input.filter: the data has no column "evnt". Did you mean "event"?');
});

test('a pipeline on a topic gains expressions, keeps its model, and serves raw events', async (context) => {
  needs(context, 'broker', 'kcat');
  const kafka = await connect();
  const folder = scratch();
  const texts = (records) => records.map((record) => JSON.stringify(record));
  const [topic, asked] = await Promise.all([kafka.topicOf(texts(events(500)), { partitions: 2 }), kafka.topicOf([])]);
  const input = { derive: { late: INPUT.derive.late }, label: 'late' };
  const settings = kafka.pipeline(topic, {
    input,
    state: { dir: 'state' },
    training: { workers: 1, slowStart: false },
  });
  const first = await createPipeline({ ...settings, state: { dir: folder('state') } });
  first.events.subscribe(({ type, examples }) => type === 'learned' && examples === 500 && first.stop());
  await first.run();

  await kafka.send(topic, texts(events(2000, 2)));
  const to = uniqueName('scores');
  const pipeline = folder('p.yaml', {
    ...settings,
    training: { workers: 1, batchSize: 50 },
    input: INPUT,
    evaluation: { by: 'above' },
    serving: { kafka: { topic: asked, to, from: 'earliest' } },
    challengers: {
      blind: { input: { derive: { above: 'a > 500' } } },
      narrow: { input: { filter: 'a > 500', derive: { gap: 'a - b' } } },
    },
  });
  const committed = await kafka.committed(settings.source.kafka.group, topic);
  expect(objectsOf(await succeed(['features', pipeline]))).toHaveLength(2000);
  expect(await kafka.committed(settings.source.kafka.group, topic)).toEqual(committed);

  const trainer = withClient(service(pipeline, ['--predictions', folder('lines'), ...PATIENT]));
  await trainer.reaches((status) => isCaughtUp(status) && status.examples === 1600);
  const { predictions } = await trainer.predict(texts(REQUESTS));
  expect([predictions[0] > 0.8, predictions[1] < 0.2]).toEqual([true, true]);
  expect(await trainer.metrics()).toMatch(/value="true"/);
  await kafka.send(asked, texts(REQUESTS));
  const answers = await until('two answers', async () => {
    const read = await kafka.read(to);
    return read.length === 2 && read;
  });
  expect(answers.map(({ payload }) => JSON.parse(payload).prediction)).toEqual(predictions);
  const { modelExamples, models } = await trainer.finish();
  const narrowed = events(2000, 2).filter(({ event, a }) => event === 'order' && a > 500).length;
  expect([modelExamples, ...models.map(({ examples }) => examples)]).toEqual([2100, 2100, 1600, narrowed]);
  expect(models[1].progressive.logloss).toBeGreaterThan(1.5 * models[0].progressive.logloss);
  expect(linesOf(readFileSync(folder('lines'), 'utf8'))).toHaveLength(2000);
});
