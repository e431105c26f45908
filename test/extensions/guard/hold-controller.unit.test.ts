import { existsSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { PromotionController } from '../../../src/extensions/challengers/promotion-controller.js';
import { HoldController } from '../../../src/extensions/guard/hold-controller.js';
import { guard } from '../../../src/extensions/guard/settings.js';
import { versionsUnderHold } from '../../../src/extensions/publishing/held-versions.js';
import { PublishedFile } from '../../../src/extensions/publishing/published-file.js';
import { Publisher } from '../../../src/extensions/publishing/publisher.js';
import { SumsWindow, sumsOf } from '../../../src/learning/evaluation/sums.js';
import { liveModelVersions } from '../../../src/serving/model-versions.js';
import { scratch } from '../../support/cli.js';
import { learn, QUIET } from '../../training/synchronisation/support.js';
import { arena, twinColumns } from '../challengers/support.js';

/** A hundred rows, each with this squared error. */
const erring = (loss) =>
  sumsOf(
    'squared',
    Float32Array.from({ length: 300 }, (_, at) => [Math.sqrt(loss), 0, 1][at % 3]),
  );

/** An armed hold that is fed losses. It takes no snapshots, so nothing depends on a disk's speed. */
function armedHold(settings) {
  const stored = { loss: 'squared', snapshot: { time: 1, examples: 1, generation: 0 } };
  const snapshots = Object.fromEntries(['count', 'discard', 'advance', 'save', 'forget'].map((one) => [one, () => {}]));
  const changes = [];
  const hold = new HoldController({
    settings: guard.parse({ windowExamples: 1000, maxLossRise: 0.2, ...settings }),
    stored,
    snapshots,
    log: QUIET,
    onChange: (_, reason) => changes.push(reason),
  });
  const feed = (loss, times = 1) => {
    for (let time = 0; time < times; time++) {
      hold.add(erring(loss));
      hold.evaluate();
    }
  };
  feed(1, 30);
  return { hold, stored, changes, feed };
}

test('a loss that is not finite holds serving', () => {
  const { changes, feed } = armedHold();
  feed(Number.NaN);
  expect(changes).toEqual(['the rolling loss is not finite']);
});

test.each([
  ['maxLossRise', { maxLossRise: 0.2 }],
  ['maxLoss, in proportion', { maxLossRise: undefined, maxLoss: 1.2 }],
])('early labels are judged against their own usual loss, by %s', (_, settings) => {
  const { hold, changes } = armedHold(settings);
  const feedEarly = (loss, times) => {
    for (let time = 0; time < times; time++) {
      hold.addEarly(erring(loss), 1);
      hold.evaluate();
    }
  };
  feedEarly(0.5, 30);
  feedEarly(0.55, 10);
  expect(changes).toEqual([]);
  feedEarly(0.8, 10);
  expect(changes).toEqual([expect.stringMatching(/^by the early labels, the rolling loss/)]);
});

test('what was learned early before a release does not start the hold again a window later', () => {
  const { hold, stored } = armedHold();
  hold.accept('an operator has accepted it');
  hold.add(erring(9), stored.judgesFrom - 1);
  expect(hold.window.total().examples).toBe(0);
  hold.add(erring(9), stored.judgesFrom);
  expect(hold.window.total().examples).toBe(100);
});

test('nor do the scores that a changed model gave while it settled', () => {
  const { hold, changes } = armedHold();
  const scoredAt = Date.now() - 1;
  hold.context.isSettling = () => true;
  hold.add(erring(1), 1);
  hold.context.isSettling = () => false;
  for (let time = 0; time < 10; time++) hold.add(erring(9), scoredAt);
  hold.evaluate();
  expect(changes).toEqual([]);
});

test('one outlying label does not loosen the bounds', () => {
  const { hold, changes, feed } = armedHold();
  hold.add(sumsOf('squared', Float32Array.of(0, 1e6, 1)));
  feed(1, 30);
  expect(changes).toEqual([]);
  feed(2, 10);
  expect(changes).toEqual([expect.stringMatching(/against the usual 1, beyond guard.maxLossRise/)]);
});

test('acceptAfter ends a hold whose loss hovers at the bound', () => {
  const { hold, stored, changes, feed } = armedHold();
  feed(2, 10);
  const window = new SumsWindow(5000);
  const comparison = () => (window.isFull ? { live: window.total(), snapshot: window.total() } : undefined);
  hold.shadow = { comparison, clear: () => window.clear() };
  const hover = () => {
    for (const loss of [1.1, 1.4, 1.1, 1.4, 1.1, 1.4, 1.1, 1.4]) {
      window.add({ ...erring(loss), examples: 1000 });
      feed(loss, 10);
    }
  };
  hover();
  expect(changes).toHaveLength(1);
  stored.hold.since = 0;
  hover();
  expect(changes[1]).toMatch(/acceptAfter/);
});

test('after an alarm no file run promotes, and a live model that was being read is not published', async () => {
  const folder = scratch();
  const { shards, cluster, standings } = await arena(1);
  const settings = {
    source: { files: [folder('clicks.csv', twinColumns(1, 2000))] },
    model: { optimizer: { learningRate: 1e-6 } },
    challengers: { rival: { model: { optimizer: { learningRate: 0.3 } } } },
    training: { workers: 1, batchSize: 100, slowStart: false },
  };
  await learn(settings, { shards });
  await standings();
  const controller = () => new PromotionController(cluster, { automatic: true, minGain: 0, minExamples: 1 }, QUIET);
  const alarmed = controller();
  alarmed.distrust();
  expect((await alarmed.conclude(true)).champion).toBe('default');
  expect((await controller().conclude(true)).champion).toBe('rival');

  let asked = 0;
  const holding = {
    snapshotVersion: async () => undefined,
    get isHolding() {
      return ++asked > 3;
    },
  };
  const versions = versionsUnderHold(liveModelVersions(cluster), holding);
  const publisher = new Publisher(
    versions,
    await PublishedFile.claim(folder('model'), parsePipeline(settings, '')),
    1000,
    QUIET,
  );
  onTestFinished(() => publisher.close());
  await expect(publisher.finish(false)).rejects.toThrow(/the guard began to hold/);
  expect(existsSync(folder('model'))).toBe(false);
});
