import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { scratch, startShard, succeed, train } from '../../support/cli.js';
import { IS_SOAK } from '../../support/soak.js';
import { checkpointsIn, inspect, set, clicks as simulated } from '../recovery/support.js';

const QUICK = ['--workers', 1, ...set('training.slowStart=false')];

/** An id such as 583784e4 is also a number, and would be named by its plain spelling. */
const clicks = (first, count) => simulated(first, count).replaceAll('":"', '":"x');

const linesOf = async (...paths) =>
  (await succeed(['inspect', ...paths, '--weights']))
    .split('\n')
    .slice(0, -1)
    .map((line) => line.split('\t'));
const countsByName = (lines) => Object.fromEntries(lines.map(([, , count, name]) => [name, Number(count)]));

function countsIn(text) {
  const counts = {};
  for (const line of text.trimEnd().split('\n')) {
    const { click: _, ...features } = JSON.parse(line);
    for (const name of ['(bias)', ...Object.entries(features).map((pair) => pair.join('='))]) {
      const shown = name.replace('\t', '\\u0009');
      counts[shown] = (counts[shown] ?? 0) + 1;
    }
  }
  return counts;
}

test('every key of a small input has its own name, through a restart, a reshard, gRPC shards, export and seeding', async () => {
  const folder = scratch();
  const parts = [clicks(0, 2000), clicks(2000, 1000), `${clicks(3000, 1000)}{"click":1,"f1":"tab\\there é"}\n`];
  const files = parts.map((text, at) => folder(`${at}.jsonl`, text));
  await train([files[0], ...QUICK, '--state', folder('one')]);
  await succeed(['reshard', folder('one'), '--shards', 2, '--out', folder('two')]);
  const states = [0, 1].map((index) => folder(`two/shard-${index}`));
  const shards = await Promise.all(states.map((state, index) => startShard(index, 2, ['--state', state])));
  await train([files[1], ...QUICK, '--shards', shards.map(({ address }) => address).join()]);
  await Promise.all(shards.map((shard) => shard.stop()));
  await succeed(['export', ...states, '--out', folder('seed')]);
  await train([files[2], ...QUICK, '--shards', 3, '--out', folder('model'), ...set(`model.from=${folder('seed')}`)]);

  const [ofState, ofModel, summary] = await Promise.all([
    linesOf(...states),
    linesOf(folder('model')),
    succeed(['inspect', folder('model'), '--top', 3]),
  ]);
  expect(countsByName(ofState)).toEqual(countsIn(parts[0] + parts[1]));
  expect(countsByName(ofModel)).toEqual(countsIn(parts.join('')));
  const strongest = ofModel.filter((line) => line[3] !== '(bias)').sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  expect(
    summary
      .trimEnd()
      .split('\n')
      .slice(-3)
      .map((line) => line.trim().split(/ +/)[2]),
  ).toEqual(strongest.slice(0, 3).map((line) => line[3]));
});

test('a large input has its strongest keys named; model.names at 0 stores no value, and learns the same', async () => {
  const folder = scratch();
  const data = folder('clicks.jsonl', clicks(0, IS_SOAK ? 150_000 : 60_000));
  const keep = (name, most) =>
    train([data, ...QUICK, '--state', folder(name), '--out', folder(`${name}.model`), ...set(`model.names=${most}`)]);
  await Promise.all([keep('some', 200), keep('none', 0)]);
  const [some, none, { strongest }] = await Promise.all([
    linesOf(folder('some.model')),
    linesOf(folder('none.model')),
    inspect(folder('some')),
  ]);
  expect(none.map((line) => line.slice(0, 3))).toEqual(some.map((line) => line.slice(0, 3)));
  expect(some.filter((line) => line[3] && line[3] !== '(bias)').length).toBeLessThanOrEqual(200);
  const truth = countsIn(readFileSync(data, 'utf8'));
  expect(strongest).toHaveLength(20);
  expect(strongest.map(({ name }) => truth[name])).toEqual(strongest.map(({ count }) => count));

  const holdsValues = (path) => /f\d=x[\da-f]{8}/.test(readFileSync(path, 'latin1'));
  const newest = (name) => checkpointsIn(folder(`${name}/shard-0`))[0];
  expect([folder('some.model'), newest('some'), folder('none.model'), newest('none')].map(holdsValues)).toEqual([
    true,
    true,
    false,
    false,
  ]);
  await keep('some', 0);
  expect(holdsValues(newest('some'))).toBe(false);
});
