import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { seededRandom } from '../pipelines/seeded-random.mjs';
import { toJsonLines } from './records/support.js';
import { freshet, ROOT, scratch, succeed, train } from './support/cli.js';
import { connect, expectRefusal, pipeTo, service } from './support/kafka/topics.js';
import { needs } from './support/needs.js';
import { exactAuc } from './support/statistics.js';

const DAY = 86_400_000;
const README = readFileSync(join(ROOT, 'README.md'), 'utf8');
const firstBlock = (language) => new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\`$`, 'ms').exec(README)[1];

/** Returns the events of the last 20 days. A thief spends four times the card's habit, which `prod_score` does not know. */
function simulate(count) {
  const { random, below } = seededRandom(1);
  const now = Date.now();
  const events = Array.from({ length: count }, (_, index) => {
    const card = below(40);
    const isFraud = random() < 0.1;
    const amount = Math.round(20 * 1.1 ** card * (isFraud ? 4 : 1) * (0.7 + 0.6 * random()));
    const payment = {
      id: `p${index}`,
      ts: now - Math.round(20 * DAY * (1 - index / count)),
      type: index % 20 === 0 ? 'refund' : 'payment',
      card: `c${card}`,
      country: ['DE', 'FR'][below(2)],
      amount,
      prod_score: amount / (amount + 2000),
    };
    return { payment, chargedBackAt: isFraud ? payment.ts + Math.round(2 * DAY * random()) : undefined };
  });
  const chargebacks = events
    .filter(({ chargedBackAt }) => chargedBackAt < now)
    .map(({ payment, chargedBackAt }) => ({ id: payment.id, ts: chargedBackAt }))
    .sort((a, b) => a.ts - b.ts);
  return { payments: events.map(({ payment }) => payment), chargebacks };
}

const { payments, chargebacks } = simulate(3000);
const chargedBack = new Set(chargebacks.map(({ id }) => id));
const examples = payments.filter(({ type }) => type === 'payment');
const labelsOf = (rows) => rows.map(({ id }) => Number(chargedBack.has(id)));

test('the opening pipeline joins, learns early, beats the baseline and answers the opening request', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const topicOf = (records) => kafka.topicOf(records.map((record) => JSON.stringify(record)));
  const settings = firstBlock('yaml')
    .replace('127.0.0.1:9092', kafka.address)
    .replace('topic: payments', `topic: ${await topicOf(payments)}`)
    .replace('topic: chargebacks', `topic: ${await topicOf(chargebacks)}`);
  const trainer = service(scratch()('fraud.yaml', settings), ['--set', 'http.listen=127.0.0.1:0', '--workers', 1]);
  const closed = examples.filter(({ ts }) => ts + 7 * DAY < chargebacks.at(-1).ts);
  await trainer.reaches((status) => status.examples === closed.length && status.join.early > 0);

  const address = /Predictions at http:\/\/([^/]+)/.exec(trainer.stderr)[1];
  const request = firstBlock('sh').replace('127.0.0.1:9464', address);
  const answerTo = async (command) => JSON.parse(await pipeTo('sh', ['-c', command]));
  const unusual = await answerTo(request);
  expect(unusual.unknownFields).toBeUndefined();
  expect(unusual.predictions[0]).toBeGreaterThan(0.5);
  // The same amount is usual for this card.
  expect((await answerTo(request.replace('"c7"', '"c39"'))).predictions[0]).toBeLessThan(0.5);
  // The request has every raw column that the model learns from.
  const { dataHealth } = await trainer.status();
  const learned = dataHealth.columns.map(({ name }) => name);
  expect(learned.sort()).toEqual(['amount', 'country', 'unusual', 'uses', 'usual']);

  const { positives, baseline, segments } = await trainer.finish();
  expect(positives).toBe(labelsOf(closed).filter(Boolean).length);
  expect(baseline.aucDifference.low).toBeGreaterThan(0);
  expect(Object.keys(segments.country).sort()).toEqual(['DE', 'FR']);
});

test('with --outcomes, the opening pipeline learns from exports and is evaluated on later ones', async () => {
  const folder = scratch();
  const pipeline = ['--pipeline', folder('fraud.yaml', firstBlock('yaml'))];
  const joined = [...pipeline, '--outcomes', folder('chargebacks.jsonl', toJsonLines(chargebacks))];
  const [earlier, later] = [payments.slice(0, 1500), payments.slice(1500)];
  const model = folder('fraud.model');
  expectRefusal(await freshet(['train', folder('fraud.yaml')]), 2, /Write --pipeline .*fraud\.yaml/);
  await train([folder('earlier.jsonl', toJsonLines(earlier)), ...joined, '--workers', 1, '--out', model]);

  const laterFile = folder('later.jsonl', toJsonLines(later));
  const figures = JSON.parse(await succeed(['evaluate', model, laterFile, ...joined, '--json']));
  const held = later.filter(({ type }) => type === 'payment');
  const heldFile = folder('held.jsonl', toJsonLines(held));
  const predictions = (await succeed(['predict', model, heldFile, ...pipeline])).trim().split('\n').map(Number);
  expect(figures.examples).toBe(held.length);
  expect(figures.positives).toBe(labelsOf(held).filter(Boolean).length);
  expect(figures.auc).toBeCloseTo(exactAuc(predictions, labelsOf(held)), 3);
  expect(figures.auc).toBeGreaterThan(figures.baseline.auc);
});
