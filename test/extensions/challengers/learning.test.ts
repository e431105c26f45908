import { expect, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { PromotionController } from '../../../src/extensions/challengers/promotion-controller.js';
import { scratch } from '../../support/cli.js';
import { learn, QUIET } from '../../training/synchronisation/support.js';
import { arena, twinColumns } from './support.js';

const TRAINING = { workers: 1, batchSize: 100, slowStart: false };
const SLOW = { model: { optimizer: { learningRate: 0.01 } } };
const biasCount = (keys) => Math.max(...keys.map(({ count }) => count));

test.each([
  ['each batch is pushed', {}, {}],
  ['rounds of folded batches are', { workers: 2, consistency: 'sync', push: 2 }, { keepNegatives: 0.5 }],
])('where %s, every model ends exactly as it would alone', async (_, training, model) => {
  const common = {
    source: { files: [scratch()('clicks.csv', twinColumns(1, 600))] },
    training: { ...TRAINING, ...training },
    shards: 2,
  };
  const challengers = {
    slow: SLOW,
    factors: { model: { type: 'fm', rank: 3, optimizer: { factors: { after: 1 } } } },
    deep: { model: { type: 'deep', rank: 5 } },
    crossed: { input: { crosses: [['a', 'site']], ignore: ['b'] }, model: { normalize: false } },
  };
  const { shards, keys, standings } = await arena(2);
  await learn({ ...common, model, challengers }, { shards });
  const all = await standings();
  for (const [name, own] of Object.entries({ default: {}, ...challengers })) {
    const alone = await learn({ ...common, input: own.input, model: { ...model, ...own.model } });
    expect(await keys(name), name).toEqual(alone.keys);
    const gap = all[name].cumulative.logloss - all.default.cumulative.logloss;
    expect(all[name].difference?.mean ?? 0).toBeCloseTo(gap, 6);
  }
});

test('models join, change and leave, and the champion ends as if there had been none', async () => {
  const folder = scratch();
  const files = [1, 2, 3, 4].map((day) => folder(`day-${day}.csv`, twinColumns(day, 300)));
  const { shards, cluster, keys, standings } = await arena(2);
  const run = (days, settings) =>
    learn({ source: { files: files.slice(0, days) }, training: TRAINING, ...settings }, { shards });
  await run(1, {});
  await run(2, { challengers: { cold: SLOW, warm: { warmStart: true, input: { crosses: [['a', 'b']] } } } });
  expect([biasCount(await keys('cold')), biasCount(await keys('warm'))]).toEqual([300, 600]);
  expect(await standings()).toMatchObject({ cold: { difference: { examples: 300 } }, warm: { examples: 600 } });

  const changed = { cold: { model: { optimizer: { learningRate: 0.02 } } }, late: {} };
  await run(3, { challengers: changed, promotion: { warmUp: 100 } });
  const { cold, late, warm } = await standings();
  expect([cold.examples, cold.difference.examples, late.difference.examples, warm]).toEqual([600, 300, 200, undefined]);
  expect(await keys()).toEqual((await learn({ source: { files: files.slice(0, 3) }, training: TRAINING })).keys);

  const weights = await keys('cold');
  await run(3, { challengers: { clod: changed.cold, late: {} } });
  expect(await keys('clod')).toEqual(weights);
  await run(3, { challengers: changed });

  await expect(run(3, { challengers: { cold: { model: { type: 'fm' } } } })).rejects.toThrow(
    /challengers.cold: model.type is "fm".*new name/,
  );
  await expect(run(3, { challengers: { wide: { warmStart: true, model: { type: 'fm' } } } })).rejects.toThrow(
    /challengers.wide: warmStart: .* another type/,
  );
  const { promote } = new PromotionController(cluster, {}, QUIET).commands();
  await expect(promote.run({ model: 'cool' })).rejects.toThrow(/no model "cool"/);
  expect(await promote.run({ model: 'cold' })).toMatchObject({ champion: 'cold', previous: 'default' });
  await expect(run(3, {})).rejects.toThrow(/"cold" is the champion, and the settings no longer name it/);

  await run(4, { model: { name: 'cold', ...changed.cold.model } });
  expect(Object.values(await standings())).toMatchObject([{ name: 'cold', champion: true, examples: 900 }]);
  expect(biasCount(await keys())).toBe(900);
});

test('the pipeline’s own input decides what is an example, and a challenger goes without what it cannot read', async () => {
  const rows = Array.from({ length: 300 }, (_, row) => ({
    click: row % 2,
    ad: `ad${row % 4}`,
    ...(row % 50 === 7 && { own: Array.from({ length: 30 }, (_, at) => `x${at}`) }),
    ...(row % 30 === 1 && { theirs: Array.from({ length: 30 }, (_, at) => `y${at}`) }),
  }));
  const settings = {
    source: { files: [scratch()('clicks.jsonl', rows.map((row) => JSON.stringify(row)).join('\n'))] },
    input: { ignore: ['theirs'], limits: { features: 10 } },
    challengers: { other: { input: { ignore: ['own'] } } },
    training: TRAINING,
  };
  const { shards, keys, standings } = await arena(1);
  const { outcomes } = await learn(settings, { shards });
  expect(outcomes.flatMap(({ rejected }) => rejected)).toHaveLength(6);
  expect([biasCount(await keys('default')), biasCount(await keys('other'))]).toEqual([294, 284]);
  expect((await standings()).other).toMatchObject({ examples: 284, difference: { examples: 284, unpaired: 10 } });
});

test('a batch that is too wide for one model is cut alike for all', async () => {
  const names = Array.from({ length: 30 }, (_, at) => `c${at}`);
  const rows = Array.from({ length: 200 }, (_, row) => [row % 2, ...names.map((_, at) => `v${(row * at) % 3}`)]);
  const settings = {
    source: { files: [scratch()('wide.csv', [['click', ...names], ...rows].join('\n'))] },
    challengers: { wide: { model: { type: 'ffm', rank: 64 } } },
    training: { ...TRAINING, batchSize: 200 },
  };
  const { shards, keys } = await arena(1);
  expect((await learn(settings, { shards })).outcomes.filter(({ examples }) => examples > 0).length).toBeGreaterThan(1);
  const counts = async (name) => (await keys(name)).map(({ count }) => count);
  expect(await counts('wide')).toEqual(await counts('default'));
  expect(biasCount(await keys('wide'))).toBe(200);
});

test('a challenger inherits the model’s settings, and what cannot differ is refused by name', () => {
  const parse = (challengers, model = {}) =>
    parsePipeline({ source: { simulate: {} }, model, challengers }, 'the test');
  const own = { name: 'first', type: 'fm', rank: 2, optimizer: { l1: 1, learningRate: 0.5 } };
  const { same, plain } = parse(
    { same: null, plain: { model: { type: 'linear', optimizer: { learningRate: null } } } },
    own,
  ).challengers;
  expect(same.model).toMatchObject({ type: 'fm', rank: 2, optimizer: { l1: 1, learningRate: 0.5 } });
  expect([plain.model.rank, plain.model.optimizer.learningRate, plain.model.optimizer.l1]).toEqual([
    undefined,
    undefined,
    1,
  ]);
  for (const [challengers, message, model] of [
    [{ a: { model: { loss: 'hinge' } } }, /challengers.a.model.loss: is common to all models/],
    [{ a: { model: { type: 'gbdt' } } }, /challengers.a.model.type: a challenger is linear, fm/],
    [{ a: { model: { rank: 2 } } }, /challengers.a.model.rank: is for model.type fm.*this model is linear/],
    [{ a: { input: { croses: [] } } }, /challengers.a.input.croses: unknown setting. Did you mean "crosses"/],
    [{ 'a/b': {} }, /"a\/b" is no name/],
    [{ default: {} }, /challengers.default: the pipeline’s own model has that name/],
    [Object.fromEntries([...'abcdefghijklm'].map((name) => [name, {}])), /at most 12/],
    [{ a: {} }, /challengers: is for online models/, { type: 'darlin' }],
    [{ a: {} }, /test:\n {2}model.rank: [^\n]*$/, { rank: 0 }],
  ])
    expect(() => parse(challengers, model)).toThrow(message);
});
