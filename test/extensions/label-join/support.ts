import { readFileSync } from 'node:fs';
import { fixture } from '../../support/cli.js';

/** The join by its definition: 1 or 0 for each example, as { id, ts }. */
export function offlineJoin(examples, outcomes, wait, early = wait) {
  const times = new Map();
  for (const { id, ts } of outcomes) times.set(id, [...(times.get(id) ?? []), ts]);
  return examples.map(({ id, ts }) => Number((times.get(id) ?? []).some((at) => at >= ts - early && at <= ts + wait)));
}

export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
export const jsonLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');
export const silent = { info() {}, warn() {}, error() {} };

export const fixtureRecords = (name) =>
  readFileSync(fixture(`outcomes/${name}.jsonl`), 'utf8')
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
