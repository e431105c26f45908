import { expect, test } from 'vitest';
import { runTests } from '../../../src/app/cli/features/test-cases.js';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { forwardingLog } from '../../../src/base/log.js';
import { EventReader } from '../../../src/extensions/history/event-reader.js';
import { specForShowing } from '../../../src/learning/inference/showing.js';
import { recordsOf } from '../../../src/serving/instances.js';
import { START } from './support.js';

const HISTORY = { time: 'ts', features: { gap: { by: 'card', op: 'sinceLast' } } };

/** Runs the records as a pipeline's tests, each of which expects its gap. */
async function expectGaps(records, gaps, settings = {}) {
  const tests = records.map((record, at) => ({ record, expect: { gap: gaps[at] } }));
  const config = parsePipeline({ source: { files: ['none.csv'] }, history: HISTORY, tests, ...settings }, 'a test');
  const results = await runTests(
    config.tests,
    config,
    forwardingLog(() => {}),
  );
  expect(results.flatMap(({ failures }) => failures)).toEqual([]);
}

const atTimes = (times) => times.map((ts) => ({ ts, card: 'a' }));
const ofCards = (cards) => cards.map((card, at) => ({ ts: START + 1000 * at, card }));

test('small numbers count seconds, and digits that spell a date are that date', async () => {
  await expectGaps(atTimes([0, 60, 90.5]), [null, 60, 30.5]);
  await expectGaps(atTimes([86_400, 1_000_001, 20_240_131]), [null, 913_601, 19_240_130]);
  await expectGaps(atTimes([20_240_131, 20_240_201]), [null, 86_400]);
});

test('timeUnit names the unit, and defaults to that of the join', async () => {
  await expectGaps(atTimes([0, 500]), [null, 0.5], { history: { ...HISTORY, timeUnit: 'ms' } });
  const outcomes = { source: { files: ['outcomes.jsonl'] }, key: 'card', time: 'ts', timeUnit: 'ms', wait: '1m' };
  await expectGaps(atTimes([0, 500]), [null, 0.5], { outcomes });
});

test('keys are one if they are one category', async () => {
  await expectGaps(ofCards([5, '5', '5.0']), [null, 1, 1]);
  await expectGaps(ofCards(['01', '001', '01']), [null, null, 2]);
});

test('a label counts under the name that it had before', async () => {
  const history = { time: 'ts', features: { rate: { by: 'card', op: 'labelRate', window: '1h' } } };
  const config = parsePipeline({ source: { files: ['none.csv'] }, input: { label: 'bad' }, history }, 'a test');
  const texts = [{ bad: 0 }, { fraud: 1 }, {}].map((label) => JSON.stringify({ ts: START, card: 'a', ...label }));
  const records = recordsOf(texts.map((text) => ({ layout: { format: 'json' }, parts: [Buffer.from(text)] })));
  const spec = specForShowing(records, config, {});
  spec.declared.formerLabels = ['fraud'];
  const { amounts } = await new EventReader(spec, {}, 'learn').read(records, Date.now);
  expect([...amounts[0]]).toEqual([0, 1, Number.NaN]);
});
