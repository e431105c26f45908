import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { ClickModel } from '../../../src/connectors/simulator/click-model.js';
import { simulation } from '../../../src/connectors/simulator/settings.js';
import { freshet, metricValue, start, succeed, until, weightsOf } from '../../support/cli.js';

export const WORLD = { fields: 4, cardinality: 5000 };
export const set = (...settings) => settings.flatMap((setting) => ['--set', setting]);

/** Simulated clicks as lines of JSON: the same that a pipeline with `simulate: world` reads. */
export function clicks(first, count, world = WORLD) {
  return Buffer.from(new ClickModel(simulation.parse(world), 1, 'json').lines(first, count)).toString();
}

/** The examples that hold each feature, the bias included, in ascending order. */
export function trueCounts(text) {
  const counts = new Map();
  for (const line of text.trimEnd().split('\n')) {
    const { click: _, ...features } = JSON.parse(line);
    for (const name of ['bias', ...Object.entries(features).map(String)]) counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  return [...counts.values()].sort((a, b) => a - b);
}

/** Has a pipeline learn the simulator's first so many examples at full speed, and returns its summary. */
export const runTo = async (pipeline, examples) =>
  JSON.parse(
    await succeed(['run', pipeline, '--json', ...set(`source.simulate=${JSON.stringify({ ...WORLD, examples })}`)]),
  );

export const countsOf = (weights) => [...weights.values()].map(({ count }) => count).sort((a, b) => a - b);

/** Checks that a model has learned exactly the simulator's first so many examples, and returns how many. */
export async function expectSimulatorCounts(...paths) {
  const counts = countsOf(await weightsOf(...paths));
  expect(counts).toEqual(trueCounts(clicks(0, counts.at(-1))));
  return counts.at(-1);
}

export const inspect = async (...paths) => JSON.parse(await succeed(['inspect', ...paths, '--json']));

/** Newest first. */
export const checkpointsIn = (folder) =>
  readdirSync(folder)
    .filter((name) => /^checkpoint-.*\.bin$/.test(name))
    .sort()
    .reverse()
    .map((name) => join(folder, name));

export function damage(path) {
  const bytes = readFileSync(path);
  bytes[bytes.length - 100] ^= 0x10;
  writeFileSync(path, bytes);
}

/** Runs a command that must fail with this code and message, and without a stack trace. */
export async function expectRefusal(args, code, message, options?) {
  const result = await freshet(args, options);
  expect(result.stderr).toMatch(message);
  expect(result.stderr).not.toMatch(/\n\s+at /);
  expect(result.code, result.stderr).toBe(code);
  return result;
}

/** Starts a trainer on an endless simulator, so that no test has to race it to the end. */
export function startService(folder, settings, options?) {
  const pipeline = folder('service.yaml', {
    source: { simulate: { ...WORLD, rate: 5000 } },
    training: { workers: 1, slowStart: false },
    http: { listen: '127.0.0.1:0' },
    ...settings,
  });
  return watch(start(['run', pipeline, '--json'], options), pipeline);
}

/** Adds waits on a trainer's status and metrics. */
export function watch(trainer, pipeline?) {
  const reaches = (what, probe) => until(() => `${what}:\n${trainer.stderr}`, probe);
  return Object.assign(trainer, {
    pipeline,
    /** Resolves with a metric's value once it is above `least`. */
    exceeds: (name, least, labels?) =>
      reaches(`${name} above ${least}`, async () => {
        const value = metricValue(await trainer.metrics(), `freshet_${name}`, labels);
        return value > least && value;
      }),
    /** Resolves with the status once every shard holds more than this many examples. */
    learned: (examples) =>
      reaches(`${examples} examples on every shard`, async () => {
        const status = await trainer.status();
        return status.shards.length > 0 && status.shards.every((shard) => shard.examples > examples) && status;
      }),
    /** Resolves once every shard has some examples in a checkpoint. */
    async saved() {
      await this.learned(0);
      const since = Date.now();
      await reaches('a checkpoint of every shard', async () =>
        (await trainer.status()).shards.every(({ checkpointTime }) => Date.parse(checkpointTime) > since),
      );
    },
    async finish() {
      const { code, stdout, stderr } = await trainer.stop();
      expect(code, stderr).toBe(0);
      return JSON.parse(stdout);
    },
  });
}
