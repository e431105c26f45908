// Numbered events, one a second, and the files and topics that hold them.
import { expect } from 'vitest';
import { weightsOf } from '../../support/cli.js';

const START = Date.UTC(2024, 2, 1);
const HOUR = 3_600_000;

export const timeOf = (n) => START + 1000 * n;
export const isoOf = (n) => new Date(timeOf(n)).toISOString();
export const range = (first, end) => Array.from({ length: end - first }, (_, at) => first + at);
export const eventOf = (n) => ({ click: n % 2, event: `e${n}`, ts: timeOf(n) });

export const csvOf = (numbers) => `ts,event,click\n${numbers.map((n) => `${isoOf(n)},e${n},${n % 2}\n`).join('')}`;

/** Kafka's timestamps are up to six hours before or after the events. */
export const messagesOf = (numbers, partitions = 1, encode = JSON.stringify) =>
  numbers.map((n, at) => ({
    value: encode(eventOf(n)),
    partition: at % partitions,
    timestamp: String(timeOf(n) + (((n * 7) % 13) - 6) * HOUR),
  }));

/** Moves each event by up to 200 places. */
export const disordered = (numbers) => numbers.toSorted((a, b) => a + ((a * 7919) % 200) - (b + ((b * 7919) % 200)));

/** Retention goes by Kafka's timestamps, which are old. */
export const topicOf = (kafka, messages, partitions = 1) =>
  kafka.topicOf(messages, { partitions, settings: { 'retention.ms': -1 } });

export function pipelineOf(kafka, topic, files, until, { input, kafka: more, ...rest } = {}) {
  const settings = kafka.pipeline(topic, {
    kafka: { groupTimeout: '2s', ...more },
    input: { label: 'click', categorical: ['event'], ignore: ['ts'], ...input },
    training: { workers: 1, slowStart: false, batchSize: 100 },
    ...rest,
  });
  settings.source.backfill = { files, time: 'ts', until: isoOf(until) };
  return settings;
}

/** Each event has a key of its own, and the bias counts them all. */
export async function expectEachOnce(events, ...paths) {
  const counts = [...(await weightsOf(...paths)).values()].map(({ count }) => count);
  expect(counts.filter((count) => count !== 1)).toEqual([events]);
  expect(counts.length).toBe(events + 1);
}

/** An `input.module` that stalls a worker while the file `gate` names its event, and slows it while that says "slow". */
export const GATE_MODULE = `
import { readFileSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';
const gate = () => readFileSync(new URL('gate', import.meta.url), 'utf8');
const sleep = (milliseconds) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
export function filter({ event }) {
  if (isMainThread || !event.endsWith('00')) return true;
  if (gate() === 'slow') sleep(1000);
  while (gate() === event) sleep(20);
  return true;
}`;
