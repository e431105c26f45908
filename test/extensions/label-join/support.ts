import { readFileSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { CommitLog } from '../../../src/extensions/label-join/commit-log.js';
import { CommitService } from '../../../src/extensions/label-join/commit-service.js';
import { CommitReply, CommitRequest } from '../../../src/extensions/label-join/generated/commits.js';
import { position } from '../../../src/records/stream/ranges.js';
import { openSource } from '../../../src/training/input/open-source.js';
import { fixture, until } from '../../support/cli.js';

/** The join by its definition: 1 or 0 for each example, as { id, ts }. */
export function offlineJoin(examples, outcomes, wait, early = wait) {
  const times = new Map();
  for (const { id, ts } of outcomes) times.set(id, [...(times.get(id) ?? []), ts]);
  return examples.map(({ id, ts }) => Number((times.get(id) ?? []).some((at) => at >= ts - early && at <= ts + wait)));
}

/** The sums by their definition, for outcomes as { id, ts, amount, order }. An order counts once, and so does its refund. */
export function offlineSums(examples, outcomes, wait, early = wait) {
  const byKey = new Map();
  for (const outcome of outcomes) byKey.set(outcome.id, [...(byKey.get(outcome.id) ?? []), outcome]);
  return examples.map(({ id, ts }) => {
    const inWindow = (byKey.get(id) ?? []).filter((one) => one.ts >= ts - early && one.ts <= ts + wait);
    const distinct = new Map(inWindow.map(({ order, amount = 0 }, at) => [`${order ?? at} ${amount < 0}`, amount]));
    return sum([...distinct.values()]);
  });
}

/** A stand-in for the connection to a shard that has only this log of commits. */
export function shardWith(currentLog) {
  const service = new CommitService();
  return {
    async call({ plugin }) {
      if (!plugin) return { status: { models: [] } };
      const reply = service.answer(CommitRequest.decode(plugin.body), currentLog());
      return { plugin: { body: CommitReply.encode(reply).finish() } };
    },
  };
}

/** Reads a join of topics from the start, as for a shard that has only `log`. The lists grow as examples are committed. */
export async function follow(settings, log = new CommitLog()) {
  const config = parsePipeline(settings, 'a test');
  const source = await openSource(config, undefined, silent);
  const labels = [];
  const rows = [];
  const rejected = [];
  const stopping = new AbortController();
  const reached = new Map();
  let error: unknown;
  const reading = {
    spec: { layout: { format: 'json' }, feed: { format: 'json' }, limits: config.input.limits },
    resume: async (partitions) => partitions.map(({ name, origin }) => reached.get(name) ?? position(origin)),
    shards: [shardWith(() => log)],
    reject: async (bad) => void rejected.push(bad),
    signal: stopping.signal,
  };
  async function read() {
    for await (const { partition, end, spans, bytes, ...piece } of source.read(reading)) {
      for (let row = 0; row < spans.count; row++) {
        const text = Buffer.from(bytes.subarray(spans.starts[row], spans.ends[row])).toString();
        labels.push(piece.labels[row]);
        rows.push({ text, label: piece.labels[row], sum: piece.labelValues?.[row] });
      }
      reached.set(partition, end);
    }
  }
  const readOn = () =>
    read().catch((thrown) => {
      if (thrown.code === 'interrupted') return readOn();
      error = thrown;
    });
  const ended = readOn();
  const close = async () => {
    stopping.abort();
    await ended;
    await source.close();
  };
  onTestFinished(close);
  return {
    source,
    labels,
    rows,
    rejected,
    log,
    close,
    count: (label) => labels.filter((one) => one === label).length,
    async committed(count) {
      await until(
        () => `${count} examples, after ${labels.length}`,
        () => error || labels.length >= count,
      );
      if (error) throw error;
    },
    problem: () => until('a problem', () => source.problems()[0]),
  };
}

export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
export const jsonLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');
export const silent = { info() {}, warn() {}, error() {} };

export const fixtureRecords = (name) =>
  readFileSync(fixture(`outcomes/${name}.jsonl`), 'utf8')
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
