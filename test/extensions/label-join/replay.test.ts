// One partition's join, stepped through arrivals, commits, checkpoints and crashes.
import { tmpdir } from 'node:os';
import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import '../../../src/app/components.js';
import { forwardingLog } from '../../../src/base/log.js';
import { Spill } from '../../../src/base/spill.js';
import { CommitLog } from '../../../src/extensions/label-join/commit-log.js';
import { CommitStore } from '../../../src/extensions/label-join/commit-store.js';
import { CopartitionCheck } from '../../../src/extensions/label-join/copartition-check.js';
import { BufferPool, ExampleBuffer, WAITING_EXAMPLES } from '../../../src/extensions/label-join/example-buffer.js';
import { noCounts } from '../../../src/extensions/label-join/figures.js';
import { CommitReply, CommitRequest } from '../../../src/extensions/label-join/generated/commits.js';
import { InputCheck } from '../../../src/extensions/label-join/input-check.js';
import { Matcher, NEVER } from '../../../src/extensions/label-join/matcher.js';
import { OutcomeMemory } from '../../../src/extensions/label-join/outcome-memory.js';
import { OutcomeReader } from '../../../src/extensions/label-join/outcome-reader.js';
import { PartitionJoin } from '../../../src/extensions/label-join/partition-join.js';
import { RecentLabels } from '../../../src/extensions/label-join/recent-labels.js';
import { windowOf } from '../../../src/extensions/label-join/settings.js';
import { StallDetector } from '../../../src/extensions/label-join/stall-detector.js';
import { OutcomeWatermarks } from '../../../src/extensions/label-join/watermarks.js';
import { ExternalLabel } from '../../../src/records/external-labels.js';
import { Spans } from '../../../src/records/formats/framing.js';
import { KeyTimeReader } from '../../../src/records/key-time/reader.js';
import { position } from '../../../src/records/stream/ranges.js';
import { IS_SOAK } from '../../support/soak.js';
import { offlineJoin, silent } from './support.js';

const WAIT = 20;
const EARLY = 5;
const newKeyReader = () =>
  new KeyTimeReader({ key: 'id', time: 'ts', timeUnit: 'ms', limits: { recordBytes: 1000, depth: 4 } }, {});
const copartitionCheck = new CopartitionCheck({}, 1);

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

class World {
  /** Each shard has applied the examples before `applied`, with these labels by "offset/row". */
  shards = [0, 1].map(() => ({ log: new CommitLog(), applied: 0, labels: new Map(), saved: { applied: 0 } }));
  store = new CommitStore(
    this.shards.map((shard) => ({
      call: async ({ plugin }) => ({
        plugin: { body: CommitReply.encode({ commits: shard.log.answer(CommitRequest.decode(plugin.body)) }).finish() },
      }),
    })),
  );
  seen = { spilled: false, replayed: false, dropped: false };

  constructor(examples, outcomes, settings) {
    this.examples = examples;
    this.outcomes = outcomes;
    this.settings = { wait: WAIT, early: EARLY, maxFuture: 1, source: {}, ...settings };
  }

  async start(low = 0, onGap = 'fail') {
    await this.pool?.spill.close();
    const { settings } = this;
    const window = windowOf(settings);
    this.pool = new BufferPool(600, new Spill(tmpdir(), 1 << 20, WAITING_EXAMPLES));
    this.read = Math.min(...this.shards.map(({ applied }) => applied));
    const matcher = new Matcher(window, noCounts(), new RecentLabels(64));
    this.join = new PartitionJoin(
      'p',
      this.read,
      await this.store.list('p'),
      window,
      new ExampleBuffer(this.pool),
      matcher,
    );
    this.reader = new OutcomeReader(
      { name: 'o', topic: 'o', partition: 0, low, high: this.outcomes.length },
      this.join,
      {
        settings,
        onGap,
        log: silent,
        reject() {},
        watermarks: new OutcomeWatermarks(1, 1),
        keyReaders: { outcomes: newKeyReader() },
        inputCheck: new InputCheck({}),
      },
    );
  }

  async readExamples(count) {
    const rows = rowsOf(this.examples, this.read, count);
    const reader = newKeyReader();
    if (rows.end === this.read) return;
    await reader.read(rows);
    await this.join.buffer.append({ ...rows, end: position(rows.end) }, reader);
    this.read = rows.end;
    this.seen.spilled ||= this.pool.spill.bytes > 0;
  }

  readOutcomes = (count) =>
    this.reader.take({ chunks: [rowsOf(this.outcomes, this.reader.end, count)] }, copartitionCheck);

  /** `reach` says which shards the push gets to. */
  async commit(reach = 3) {
    const { join, shards } = this;
    await join.buffer.load();
    const progress = this.reader.progress(Date.now());
    join.evictOutcomes(progress.watermark, this.settings.keep);
    this.seen.dropped ||= join.matcher.evictedUntil > 0;
    const commit = join.propose(progress);
    // Examples that cannot go must show as waiting for outcomes, or none would be fetched and no alert would fire.
    expect(join.blockedAt(progress) !== undefined).toBe(!commit && join.buffer.head !== undefined);
    if (!commit) return false;
    await this.store.record([commit], new Map([['p', Math.min(...shards.map(({ saved }) => saved.applied))]]));
    const spans = new Spans();
    const { bytes, labels, start, end } = join.take(commit, spans);
    for (const [row, label] of labels.entries()) {
      const offset = spans.offsets[row];
      const place = spans.places[row];
      expect(bytes.toString('utf8', spans.starts[row], spans.ends[row])).toBe(
        JSON.stringify(this.examples[offset][place]),
      );
      for (const [index, shard] of shards.entries()) {
        const held = shard.labels.get(`${offset}/${place}`);
        if (offset < shard.applied) expect(label, 'a replayed label').toBe(held);
        else if ((reach >> index) & 1) shard.labels.set(`${offset}/${place}`, label);
        this.seen.replayed ||= offset < shard.applied;
      }
    }
    for (const [index, shard] of shards.entries()) {
      expect(start).toBeLessThanOrEqual(shard.applied);
      if ((reach >> index) & 1) shard.applied = Math.max(shard.applied, end);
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
    shard.applied = shard.saved.applied;
    shard.log = new CommitLog(shard.saved.releases);
    await this.start();
  }

  killTrainer = () => this.start();
  dieInPush = (reach) => this.commit(reach % 3);
  push = () => this.commit();

  /** Reads everything, and returns each shard's labels. */
  async finish() {
    await this.readExamples(Infinity);
    await this.readOutcomes(Infinity);
    while (await this.commit());
    await this.pool.spill.close();
    const places = this.examples.flatMap((rows, offset) => rows.map((_, row) => `${offset}/${row}`));
    return this.shards.map(({ labels }) => places.map((place) => labels.get(place)));
  }
}

/** Records of up to three rows. Times rise, and each is set back by up to `disorder`. */
const logOf = (disorder) =>
  fc
    .array(fc.array(fc.tuple(fc.nat(24), fc.nat(6), fc.nat(disorder)), { maxLength: 3 }), {
      minLength: 20,
      maxLength: 60,
    })
    .map((records) => {
      let time = 1000;
      const rowOf = ([key, step, back]) => {
        time += step;
        return { id: `k${key}`, ts: time - back };
      };
      return records.map((rows) => rows.map(rowOf));
    });

const often = ['readExamples', 'readOutcomes', 'push'].flatMap((step) => Array(6).fill(step));
const steps = fc.array(
  fc.tuple(fc.constantFrom(...often, 'checkpoint', 'checkpoint', 'killShard', 'killTrainer', 'dieInPush'), fc.nat(9)),
  { minLength: 40, maxLength: 120 },
);

async function forAnyHistory(disorder, settings, check) {
  const seen = new Set();
  const property = fc.asyncProperty(logOf(disorder), logOf(disorder), steps, async (examples, outcomes, history) => {
    const world = new World(examples, [...outcomes, [{ ts: 1e6 }]], settings);
    await world.start();
    for (const [step, argument] of history) await world[step](argument);
    const [first, second] = await world.finish();
    expect(second).toEqual(first);
    for (const [what, was] of Object.entries(world.seen)) if (was) seen.add(what);
    check(first, examples.flat(), outcomes.flat(), seen);
  });
  await fc.assert(property, { seed: 1, numRuns: IS_SOAK ? 3000 : 60 });
  return [...seen].sort();
}

test('with disorder within the grace, the labels are those of an offline join, whatever dies', async () => {
  const seen = await forAnyHistory(10, { grace: 10, keep: 0 }, (labels, examples, outcomes) =>
    expect(labels).toEqual(offlineJoin(examples, outcomes, WAIT, EARLY)),
  );
  expect(seen).toEqual(['dropped', 'replayed', 'spilled']);
});

test('with any disorder, shards agree, and an outcome is missed only if its window had been closed before it', async () => {
  const seen = await forAnyHistory(80, { keep: 0 }, (labels, examples, outcomes, seen) => {
    const ideal = offlineJoin(examples, outcomes, WAIT, EARLY);
    for (const [row, example] of examples.entries()) {
      if (labels[row] === ExternalLabel.expired) seen.add('expired');
      else if (labels[row] !== ideal[row]) {
        const closed = outcomes.findIndex(({ ts }) => ts > example.ts + WAIT);
        expect(closed).toBeGreaterThanOrEqual(0);
        expect([labels[row], ...offlineJoin([example], outcomes.slice(0, closed), WAIT, EARLY)]).toEqual([0, 0]);
        seen.add('missed');
      }
    }
  });
  expect(seen).toEqual(['dropped', 'expired', 'missed', 'replayed', 'spilled']);
});

test('examples whose outcomes retention has removed are refused or expire, and never turn negative', async () => {
  const examples = [100, 200, 300, 400].map((ts) => [{ id: `k${ts}`, ts }]);
  const world = new World(examples, [...examples.map(([{ id, ts }]) => [{ id, ts: ts + 1 }]), [{ ts: 999 }]], {
    keep: 0,
  });
  await world.start();
  await world.readExamples(1);
  await world.readOutcomes(2);
  await world.push();
  await expect(world.start(2)).rejects.toThrow(/retention has removed the outcomes at offsets 0 to 1.*onGap/);
  await world.start(2, 'skip');
  expect((await world.finish())[0]).toEqual([1, ExternalLabel.expired, ExternalLabel.expired, 1]);
});

test('outcomes are read ahead only while they have room, and fail the run only if one window has none', async () => {
  const outcomes = Array.from({ length: 200 }, (_, ts) => [{ id: `k${ts}`, ts }]);
  const world = new World([[{ id: 'k170', ts: 170 }]], outcomes, { keep: 1000 });
  await world.start();
  const memoryFor = (count) => new OutcomeMemory([world], 64 * count);
  await world.readOutcomes(180);
  expect(memoryFor(50).hasRoomFor(world)).toBe(false);
  await world.readExamples(1);
  expect(memoryFor(50).hasRoomFor(world)).toBe(true);
  memoryFor(50).enforce();
  expect(world.join.matcher.size).toBe(30);
  expect(() => memoryFor(20).enforce()).toThrow(/do not fit in memory. Raise outcomes.maxOutcomeBytes/);
  expect((await world.finish())[0]).toEqual([1]);
});

test('heartbeats close no window while the outcomes cannot be read', async () => {
  const misnamed = [1, 2, 3].map((n) => [{ ID_: `k${n}`, ts: 100 + n }]);
  const world = new World([[{ id: 'k1', ts: 100 }]], [...misnamed, [{ ts: 999 }]], { keep: 0 });
  await world.start();
  expect((await world.finish())[0]).toEqual([undefined]);
  world.outcomes.push([{ id: 'k1', ts: 101 }]);
  expect((await world.finish())[0]).toEqual([1]);
});

test('an example from a wrong clock shows as a stall, though the outcomes flow', () => {
  const warnings = [];
  const silentAfter = (waiting) => {
    const stall = new StallDetector(
      'o/0',
      windowOf({ wait: WAIT }),
      forwardingLog((line) => warnings.push(line)),
    );
    return [0, 30_000, 61_000].map((now) => stall.observe(waiting, now, now)).at(-1).silentSeconds;
  };
  expect([silentAfter(61_000), silentAfter(3_600_000)]).toEqual([0, 61]);
  expect(warnings).toEqual([
    ['warn', expect.stringMatching(/outcomes.maxFuture/), { partition: 'o/0', dated: '1970-01-01T01:00:00.000Z' }],
  ]);
});

test('a keyed heartbeat in each partition is not taken for another partitioner', () => {
  const copartitionCheck = new CopartitionCheck({ examples: { name: 'a' }, outcomes: { name: 'b' } }, 8);
  const names = (prefix, count) => Array.from({ length: count }, (_, n) => `${prefix}${n}`);
  for (const key of names('i', 50)) copartitionCheck.note('examples', crc32(key) % 8, [key]);
  for (const [partition, key] of names('tick', 8).entries()) copartitionCheck.note('outcomes', partition, [key]);
  expect(copartitionCheck.problem()).toBeUndefined();
  copartitionCheck.note('outcomes', 0, names('j', 8));
  expect(copartitionCheck.problem()).toMatch(/not partitioned alike/);
});

test('the first commit that reaches shard 0 wins', async () => {
  const { store } = new World([], [], {});
  const commit = (start, end, outcomesEnd) => ({
    partition: 'p',
    start,
    end,
    outcomesStart: 0,
    outcomesEnd,
    horizon: 0,
    clock: 0,
    clockOffset: 0,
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
