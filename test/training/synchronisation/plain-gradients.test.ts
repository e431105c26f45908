import { expect, test } from 'vitest';
import { Tally } from '../../../src/learning/evaluation/tally.js';
import { scratch } from '../../support/cli.js';
import { seededRandom } from '../../support/statistics.js';
import { learn } from './support.js';

/** Twenty columns say the same thing, so every gradient of a batch pulls the same way. */
function alikeRows(count) {
  const random = seededRandom(1);
  const rows = Array.from({ length: count }, () => {
    const kind = Number(random() < 0.2);
    const columns = Object.fromEntries(Array.from({ length: 20 }, (_, at) => [`c${at}`, `v${kind}`]));
    return `${JSON.stringify({ label: kind + random(), ...columns })}\n`;
  });
  return scratch()('alike.jsonl', rows.join(''));
}

test.each([
  ['linear', 'ftrl'],
  ['fm', 'ftrl'],
  ['linear', 'sgd'],
])('%s with %s does not overshoot under sync with default batches', async (type, optimizer) => {
  const { outcomes } = await learn({
    source: { files: alikeRows(4000) },
    model: { type, loss: 'squared', optimizer: { type: optimizer } },
    training: { workers: 1, consistency: 'sync' },
  });
  const tally = new Tally('squared');
  for (const { scores } of outcomes) tally.add(scores);
  // The part of a label that cannot be learned is uniform.
  const noise = Math.sqrt(1 / 12);
  expect(tally.figures().rmse).toBeLessThan(1.15 * noise);
});
