// A trainer's joins, stepped through arrivals, commits, checkpoints and crashes.
import { tmpdir } from 'node:os';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import '../../../src/app/components.js';
import { forwardingLog } from '../../../src/base/log.js';
import { Spill } from '../../../src/base/spill.js';
import { Assignment } from '../../../src/extensions/label-join/assignment.js';
import { CommitLog } from '../../../src/extensions/label-join/commit-log.js';
import { CommitStore } from '../../../src/extensions/label-join/commit-store.js';
import { BufferPool, WAITING_EXAMPLES } from '../../../src/extensions/label-join/example-buffer.js';
import { noCounts } from '../../../src/extensions/label-join/figures.js';
import { InputCheck } from '../../../src/extensions/label-join/input-check.js';
import { NEVER } from '../../../src/extensions/label-join/matcher.js';
import { RecentLabels } from '../../../src/extensions/label-join/recent-labels.js';
import { windowOf } from '../../../src/extensions/label-join/settings.js';
import { StallDetector } from '../../../src/extensions/label-join/stall-detector.js';
import { OutcomeWatermarks } from '../../../src/extensions/label-join/watermarks.js';
import { partitionName } from '../../../src/kafka/client/leaders.js';
import { ExternalLabel } from '../../../src/records/external-labels.js';
import { Spans } from '../../../src/records/formats/framing.js';
import { KeyTimeReader } from '../../../src/records/key-time/reader.js';
import { position } from '../../../src/records/stream/ranges.js';
import { IS_SOAK } from '../../support/soak.js';
import { offlineJoin, offlineSums, shardWith, silent } from './support.js';

const WAIT = 20;
const EARLY = 5;
const newKeyReader = (more?) =>
  new KeyTimeReader({ key: 'id', time: 'ts', timeUnit: 'ms', limits: { recordBytes: 1000, depth: 4 }, ...more }, {});
const exampleReader = newKeyReader();
const nameOf = (partition) => partitionName('shown', partition);

/** Kafka records from an offset, each a list of rows. */
function rowsOf(log, from, count) {
  const spans = new Spans();
  const end = Math.min(log.length, from + count);
  let text = '';
  for (let offset = from; offset < end; offset++) {
    for (const [place, row] of log[offset].entries()) {
      const start = text.length;
      text += JSON.stringify(row);
      spans.add(start, text.length, offset, place);
    }
  }
  return { layout: { format: 'json' }, bytes: Buffer.from(text), spans, end };
}

/** `examples` and `outcomes` have a log for each partition. */
class World {
  seen = { spilled: false, replayed: false, dropped: false };

  constructor(examples, outcomes, settings) {
    this.examples = examples;
    this.outcomes = outcomes;
    this.settings = { wait: WAIT, early: EARLY, maxFuture: 1, idle: 1e9, maxOutcomeBytes: 1e9, ...settings };
    this.outcomeReader = newKeyReader({ value: settings.value, id: settings.id });
    // Each shard has applied each partition up to `applied`, with these labels by "partition/offset/row".
    const zeros = () => examples.map(() => 0);
    this.shards = [0, 1].map(() => ({
      log: new CommitLog(),
      applied: zeros(),
      labels: new Map(),
      saved: { applied: zeros() },
    }));
    this.store = new CommitStore(this.shards.map((shard) => shardWith(() => shard.log)));
  }

  /** Starts a trainer that the group has given these partitions. Retention has left the outcomes from `low` on. */
  async start(partitions = [...this.examples.keys()], low = 0, onGap = 'fail') {
    await this.pool?.spill.close();
    const { settings, store } = this;
    this.pool = new BufferPool(600, new Spill(tmpdir(), 1 << 20, WAITING_EXAMPLES));
    this.read = this.examples.map((_, at) => Math.min(...this.shards.map(({ applied }) => applied[at])));
    const own = [];
    for (const partition of partitions)
      own.push({ partition, position: this.read[partition], commits: await store.list(nameOf(partition)) });
    const outcomes = this.outcomes.map(({ length }, partition) => ({ name: 'o', partition, low, high: length }));
    const partitionsWithBacklog = () => partitions.filter((at) => this.read[at] < this.examples[at].length).map(nameOf);
    this.counts = noCounts();
    this.assignment = new Assignment(
      { own, outcomes, origins: outcomes.map(() => 0), examplePartitions: this.examples.length },
      {
        settings,
        onGap,
        log: silent,
        counts: this.counts,
        recentLabels: new RecentLabels(64),
        topics: { examples: { name: 'shown' } },
        examples: { partitionsWithBacklog },
        keyReaders: { outcomes: this.outcomeReader },
        inputCheck: new InputCheck({}),
      },
      { pool: this.pool, store, reject() {} },
    );
  }

  assigned(choice) {
    const all = [...this.assignment.partitions.values()];
    return all[choice % all.length];
  }

  async readExamples(count, choice = 0) {
    const { partition, join } = this.assigned(choice);
    const rows = rowsOf(this.examples[partition], this.read[partition], count);
    if (rows.end === this.read[partition]) return;
    await exampleReader.read(rows);
    await join.buffer.append({ ...rows, end: position(rows.end) }, exampleReader);
    this.read[partition] = rows.end;
    this.seen.spilled ||= this.pool.spill.bytes > 0;
  }

  readOutcomes(count, choice = 0) {
    const partition = choice % this.outcomes.length;
    const reader = this.assignment.feed.readers[partition];
    return reader.take({ chunks: [rowsOf(this.outcomes[partition], reader.end, count)] });
  }

  /** `reach` says which shards the push gets to. */
  async commit(choice = 0, reach = 3) {
    const { shards, assignment } = this;
    const { join, partition } = this.assigned(choice);
    await join.buffer.load();
    assignment.memory.noteLabelled(join, Infinity);
    assignment.memory.evictIfDue();
    assignment.assertNoLoss(join);
    this.seen.dropped ||= join.matcher.evictedUntil > 0;
    const progress = assignment.feed.progress();
    const commit = join.propose(progress);
    // Examples that cannot go must show as waiting for outcomes, or none would be fetched and no alert would fire.
    expect(join.need(progress) !== undefined).toBe(!commit && join.buffer.head !== undefined);
    if (!commit) return false;
    const durable = Math.min(...shards.map(({ saved }) => saved.applied[partition]));
    await this.store.record([commit], new Map([[join.name, durable]]));
    const spans = new Spans();
    const { bytes, labels, labelValues, start, end } = join.take(commit, spans);
    for (const [row, code] of labels.entries()) {
      const label = labelValues && code <= ExternalLabel.positive ? labelValues[row] : code;
      const offset = spans.offsets[row];
      const place = `${partition}/${offset}/${spans.places[row]}`;
      expect(bytes.toString('utf8', spans.starts[row], spans.ends[row])).toBe(
        JSON.stringify(this.examples[partition][offset][spans.places[row]]),
      );
      for (const [index, shard] of shards.entries()) {
        const isReplay = offset < shard.applied[partition];
        if (isReplay) expect(label, 'a replayed label').toBe(shard.labels.get(place));
        else if ((reach >> index) & 1) shard.labels.set(place, label);
        this.seen.replayed ||= isReplay;
      }
    }
    for (const [index, { applied }] of shards.entries()) {
      expect(start).toBeLessThanOrEqual(applied[partition]);
      if ((reach >> index) & 1) applied[partition] = Math.max(applied[partition], end);
    }
    if (reach !== 3) await this.start();
    return true;
  }

  checkpoint(index) {
    const shard = this.shards[index % 2];
    shard.saved = JSON.parse(JSON.stringify({ applied: shard.applied, releases: shard.log.save() }));
  }

  async killShard(index) {
    const shard = this.shards[index % 2];
    shard.applied = [...shard.saved.applied];
    shard.log = new CommitLog();
    shard.log.restore(shard.saved.releases ?? [], new Map(this.examples.map((_, at) => [nameOf(at), {}])));
    await this.start();
  }

  killTrainer = () => this.start();
  rebalance = (choice) => this.start([choice % this.examples.length]);
  dieInPush = (reach, choice) => this.commit(choice, reach % 3);
  push = (choice) => this.commit(choice);

  /** Reads everything, and returns each shard's labels. */
  async finish() {
    if (this.assignment.partitions.size < this.examples.length) await this.start();
    for (const partition of this.outcomes.keys()) await this.readOutcomes(Infinity, partition);
    for (const partition of this.examples.keys()) {
      await this.readExamples(Infinity, partition);
      while (await this.commit(partition));
    }
    await this.pool.spill.close();
    const places = this.examples.flatMap((log, partition) =>
      log.flatMap((rows, offset) => rows.map((_, row) => `${partition}/${offset}/${row}`)),
    );
    return this.shards.map(({ labels }) => places.map((place) => labels.get(place)));
  }
}

/**
 * Up to three partitions, over which records of up to three rows are scattered whatever their keys. Times rise, and each
 * is set back by up to `disorder`. A row's order decides its amount, and so repeats agree.
 */
const topicOf = (disorder) =>
  fc
    .tuple(
      fc.integer({ min: 1, max: 3 }),
      fc.array(
        fc.tuple(fc.nat(5), fc.array(fc.tuple(fc.nat(12), fc.nat(6), fc.nat(disorder), fc.nat(3)), { maxLength: 3 })),
        { minLength: 20, maxLength: 60 },
      ),
    )
    .map(([partitions, records]) => {
      let time = 1000;
      const rowOf = ([key, step, back, order]) => {
        time += step;
        return { id: `k${key}`, ts: time - back, order: `o${order}`, amount: [10.5, 20, 100.25, -4][order] };
      };
      const logs = Array.from({ length: partitions }, () => []);
      for (const [choice, rows] of records) logs[choice % partitions].push(rows.map(rowOf));
      return logs;
    });

const often = ['readExamples', 'readOutcomes', 'readOutcomes', 'push'].flatMap((step) => Array(7).fill(step));
const rarely = ['checkpoint', 'checkpoint', 'killShard', 'killTrainer', 'rebalance', 'dieInPush'];
const steps = fc.array(fc.tuple(fc.constantFrom(...often, ...rarely), fc.nat(15), fc.nat(5)), {
  minLength: 80,
  maxLength: 200,
});

async function forAnyHistory(disorder, settings, check) {
  const seen = new Set();
  const property = fc.asyncProperty(
    topicOf(disorder),
    topicOf(disorder),
    steps,
    async (examples, outcomes, history) => {
      const withHeartbeats = outcomes.map((log) => [...log, [{ ts: 1e6 }]]);
      const world = new World(examples, withHeartbeats, settings);
      await world.start();
      for (const [step, ...choices] of history) await world[step](...choices);
      const [first, second] = await world.finish();
      expect(second).toEqual(first);
      for (const [what, was] of Object.entries(world.seen)) if (was) seen.add(what);
      check(
        first,
        examples.flat(2),
        outcomes.map((log) => log.flat()),
        seen,
      );
    },
  );
  await fc.assert(property, { seed: 1, numRuns: IS_SOAK ? 3000 : 40 });
  return [...seen].sort();
}

test.for([
  ['labels', {}, offlineJoin],
  ['sums', { value: 'amount', id: 'order' }, offlineSums],
])('with disorder within the grace, the %s are those of an offline join, whatever dies', async ([, more, offline]) => {
  const seen = await forAnyHistory(10, { grace: 10, keep: 0, ...more }, (labels, examples, outcomes) =>
    expect(labels).toEqual(offline(examples, outcomes.flat(), WAIT, EARLY)),
  );
  expect(seen).toEqual(['dropped', 'replayed', 'spilled']);
});

test('with any disorder, shards agree, and an outcome is missed only if its window had been closed before it', async () => {
  const seen = await forAnyHistory(80, { keep: 0 }, (labels, examples, outcomes, seen) => {
    const ideal = offlineJoin(examples, outcomes.flat(), WAIT, EARLY);
    for (const [row, example] of examples.entries()) {
      if (labels[row] === ExternalLabel.expired) seen.add('expired');
      else if (labels[row] !== ideal[row]) {
        const beforeClosing = outcomes.flatMap((log) =>
          log.filter((_, at) => log.slice(0, at).every(({ ts }) => ts <= example.ts + WAIT)),
        );
        expect([labels[row], ...offlineJoin([example], beforeClosing, WAIT, EARLY)]).toEqual([0, 0]);
        seen.add('missed');
      }
    }
  });
  expect(seen).toEqual(['dropped', 'expired', 'missed', 'replayed', 'spilled']);
});

test('commits from file format 4 replay with their labels, and later examples see every partition', async () => {
  const rowsAt = (...pairs) => pairs.map(([id, ts]) => [{ id, ts }]);
  const examples = [[], rowsAt(['a', 100], ['b', 101], ['c', 102], ['d', 200])];
  const outcomes = [rowsAt(['c', 103], ['d', 201], ['x', 999]), rowsAt(['a', 105], ['x', 150], ['b', 106], ['x', 999])];
  const world = new World(examples, outcomes, { keep: 0 });
  const saved = { start: 0, end: 3, outcomesStart: 0, outcomesEnd: 2, horizon: NEVER, clock: 150, clockOffset: 1 };
  world.shards[0].saved.releases = [{ partition: nameOf(1), ...saved }];
  await world.killShard(0);
  expect(await world.finish()).toEqual([
    [1, 0, 0, 1],
    [1, 0, 0, 1],
  ]);
});

test('examples whose outcomes retention has removed are refused or expire, and never turn negative', async () => {
  const examples = [100, 200, 300, 400].map((ts) => [{ id: `k${ts}`, ts }]);
  const outcomes = [...examples.map(([{ id, ts }]) => [{ id, ts: ts + 1 }]), [{ ts: 999 }]];
  const world = new World([examples], [outcomes], { keep: 0 });
  await world.start();
  await world.readExamples(1);
  await world.readOutcomes(2);
  await world.push();
  await world.start([0], 2);
  await expect(world.finish()).rejects.toThrow(/retention has removed the outcomes at offsets 0 to 1.*onGap/);
  await world.start([0], 2, 'skip');
  expect((await world.finish())[0]).toEqual([1, ExternalLabel.expired, ExternalLabel.expired, 1]);
});

test('outcomes are read ahead only while they have room, and fail the run only if one window has none', async () => {
  const outcomes = Array.from({ length: 200 }, (_, ts) => [{ id: `k${ts}`, ts }]);
  // The idle partition keeps no outcome in memory.
  const world = new World([[[{ id: 'k170', ts: 170 }]], []], [outcomes], { keep: 1000, maxOutcomeBytes: 64 * 50 });
  await world.start();
  const { memory } = world.assignment;
  await world.readOutcomes(180);
  expect(memory.hasRoomFor(0)).toBe(false);
  await world.readExamples(1);
  expect(memory.hasRoomFor(0)).toBe(true);
  memory.enforce();
  expect(world.assigned(0).join.matcher.size).toBe(30);
  world.settings.maxOutcomeBytes = 64 * 20;
  expect(() => memory.enforce()).toThrow(/do not fit in memory. Raise outcomes.maxOutcomeBytes/);
  expect((await world.finish())[0]).toEqual([1]);
});

test('a partition that is ahead in time waits for the slowest, once the outcomes fill half of their memory', async () => {
  const outcomes = Array.from({ length: 200 }, (_, ts) => [{ id: `k${ts}`, ts }]);
  const examples = [[[{ id: 'k1', ts: 1 }]], [[{ id: 'k170', ts: 170 }]]];
  const world = new World(examples, [outcomes], { keep: 0, maxOutcomeBytes: 64 * 60 });
  await world.start();
  await world.readExamples(1, 0);
  await world.readExamples(1, 1);
  await world.readOutcomes(40);
  expect(world.assignment.memory.hasRoomFor(0)).toBe(false);
  await world.push(0);
  expect(world.assignment.memory.hasRoomFor(0)).toBe(true);
});

test.for([
  ['cannot be read', {}, (n) => ({ ID_: `k${n}`, ts: 100 + n }), 1],
  ['have no value', { value: 'amount' }, (n) => ({ id: `k${n}`, ts: 100 + n, AMT: 5 }), 7],
])('heartbeats close no window while the outcomes %s', async ([, settings, outcomeOf, label]) => {
  const misnamed = [1, 2, 3].map((n) => [outcomeOf(n)]);
  const world = new World([[[{ id: 'k1', ts: 100 }]]], [[...misnamed, [{ ts: 999 }]]], { keep: 0, ...settings });
  await world.start();
  expect((await world.finish())[0]).toEqual([undefined]);
  world.outcomes[0].push([{ id: 'k1', ts: 101, amount: 7 }]);
  expect((await world.finish())[0]).toEqual([label]);
});

test('a trainer with some of the examples counts only its share of the heartbeats, and no outcome as unmatched', async () => {
  const examples = [[[{ id: 'own', ts: 100 }], [{ id: 'later', ts: 500 }]], [[{ id: 'other', ts: 100 }]]];
  const outcomes = ['other', 'own'].map((id) => [[{ id, ts: 101 }], [{ ts: 999 }]]);
  const world = new World(examples, outcomes, { keep: 0 });
  await world.start([0]);
  for (const partition of [0, 1]) await world.readOutcomes(2, partition);
  for (const _ of examples[0]) {
    await world.readExamples(1);
    await world.push();
  }
  expect(world.counts.outcomes).toMatchObject({ matched: 1, elsewhere: 1, unmatched: 0, heartbeat: 1 });
});

test('an example from a wrong clock shows as a stall, though the outcomes flow', () => {
  const warnings = [];
  const silentAfter = (waiting) => {
    const stall = new StallDetector(
      windowOf({ wait: WAIT }),
      forwardingLog((line) => warnings.push(line)),
    );
    return [0, 30_000, 61_000].map((now) => stall.observe(waiting, { name: 'o/0', watermark: now }, now)).at(-1)
      .silentSeconds;
  };
  expect([silentAfter(61_000), silentAfter(3_600_000)]).toEqual([0, 61]);
  expect(warnings).toEqual([
    ['warn', expect.stringMatching(/outcomes.maxFuture/), { dated: '1970-01-01T01:00:00.000Z' }],
  ]);
});

test('the first commit that reaches shard 0 wins', async () => {
  const { store } = new World([], [], {});
  const commit = (start, end, outcomeEnd) => ({
    partition: 'p',
    start,
    end,
    outcomeStarts: [0],
    outcomeEnds: [outcomeEnd],
    horizon: 0,
    clock: 0,
    clockOffsets: [0],
  });
  await store.record([commit(0, 10, 3)], new Map());
  await expect(store.record([commit(0, 12, 4)], new Map())).rejects.toMatchObject({ code: 'interrupted' });
  await store.record([commit(10, 12, 4)], new Map());
  expect(await store.list('p')).toEqual([commit(0, 10, 3), commit(10, 12, 4)]);
  await store.record([commit(12, 20, 4)], new Map([['p', 11]]));
  expect(await store.list('p')).toEqual([commit(10, 12, 4), commit(12, 20, 4)]);
});

test('a partition’s watermark follows the others only if it stays idle after they have advanced', () => {
  const watermarks = new OutcomeWatermarks(2, 5000);
  const idleAt = (...seconds) => seconds.map((second) => watermarks.fetched(1, true, 1000 * second));
  idleAt(0, 10, 20, 30);
  expect(watermarks.timeOf(1)).toBe(NEVER);
  watermarks.note(0, 700, 0, false, 30_000);
  idleAt(31, 35);
  watermarks.fetched(1, false, 35_500);
  idleAt(36, 37, 41);
  watermarks.note(0, 900, 1, false, 41_000);
  expect(watermarks.timeOf(1)).toBe(NEVER);
  idleAt(42);
  expect(watermarks.timeOf(1)).toBe(700);
});

test('an outcome from the future advances the watermark only while it is the last record of an idle partition', () => {
  const watermarks = new OutcomeWatermarks(1, 5000);
  watermarks.note(0, 3_600_000, 0, false, 0);
  watermarks.note(0, 10, 1, false, 0);
  for (const now of [0, 6000, 7000]) watermarks.fetched(0, true, now);
  expect(watermarks.timeOf(0)).toBe(10);
  watermarks.note(0, 3_600_000, 2, false, 8000);
  expect(watermarks.timeOf(0)).toBe(10);
  for (const now of [8000, 14_000, 15_000]) watermarks.fetched(0, true, now);
  expect(watermarks.timeOf(0)).toBe(3_600_000);
  watermarks.note(0, 20, 3, false, 16_000);
  expect(watermarks.timeOf(0)).toBe(20);
});
