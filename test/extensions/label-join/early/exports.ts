import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { freshet, scratch, succeed } from '../../../support/cli.js';
import { jsonLines } from '../support.js';
import { DAY, outcomesOf, START } from './delays.js';

/** Trains on an export of clicks and outcomes that both end on this day, and then predicts the chosen clicks. */
export async function predictionsAfterExport(clicks, day, chosen, more = {}) {
  const folder = scratch();
  const outcomes = outcomesOf(clicks).filter(({ ts }) => ts < START + day * DAY);
  const pipeline = folder('pipeline.yaml', {
    source: { files: [folder('shown.jsonl', jsonLines(clicks.map(({ record }) => record)))] },
    input: { ignore: ['ts'] },
    training: { workers: 1 },
    outcomes: {
      source: { files: [folder('bought.jsonl', jsonLines(outcomes))] },
      key: 'id',
      time: 'ts',
      wait: '1d',
      learnAfter: '15m',
      ...more,
    },
  });
  const [model, predictions] = [folder('model.bin'), folder('predictions.txt')];
  const { code, stdout, stderr } = await freshet([
    'run',
    pipeline,
    '--json',
    '--out',
    model,
    '--predictions',
    predictions,
  ]);
  expect(code, stderr).toBe(0);
  const file = folder('chosen.jsonl', jsonLines(chosen.map(({ record }) => record)));
  const lines = chosen.length > 0 ? (await succeed(['predict', model, file])).split('\n') : [];
  return {
    summary: JSON.parse(stdout),
    log: stderr,
    progressive: readFileSync(predictions, 'utf8').trimEnd().split('\n'),
    predictionOf: (click) => Number.parseFloat(lines[chosen.indexOf(click)]),
  };
}
