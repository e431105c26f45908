import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, scratch } from '../support/cli.js';
import { runShipped } from '../support/shipped.js';

test('every file in pipelines/ is run by a test', () => {
  const tests = readdirSync(join(ROOT, 'test'), { recursive: true }).filter((name) => name.endsWith('.test.ts'));
  const code = tests.map((name) => readFileSync(join(ROOT, 'test', name), 'utf8')).join('\n');
  const run = new Set(Array.from(code.matchAll(/runShipped\(\s*'([^']+)'/g), ([, name]) => name));
  const files = readdirSync(join(ROOT, 'pipelines')).filter((name) => /\.ya?ml$/.test(name));
  expect([...run].sort()).toEqual(files.sort());
});

test('the shipped perceptron learns from its simulator, and ends by itself', async () => {
  const folder = scratch();
  const changes = { 'source.simulate.examples': 12_000 };
  folder('perceptron.mjs', readFileSync(join(ROOT, 'pipelines/perceptron.mjs')));
  const { code, stdout, stderr } = await runShipped('perceptron.yaml', folder, changes).exited;
  expect(code, stderr).toBe(0);
  const { examples, progressive } = JSON.parse(stdout);
  expect(examples).toBe(12_000);
  expect(progressive.auc).toBeGreaterThan(0.57);
});
