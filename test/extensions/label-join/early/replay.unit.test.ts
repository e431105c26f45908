import { tmpdir } from 'node:os';
import { expect, onTestFinished, test } from 'vitest';
import '../../../../src/app/components.js';
import { Spill } from '../../../../src/base/spill.js';
import { EarlyPass } from '../../../../src/extensions/label-join/early/early-pass.js';
import { BufferPool, ExampleBuffer, WAITING_EXAMPLES } from '../../../../src/extensions/label-join/example-buffer.js';
import { noCounts } from '../../../../src/extensions/label-join/figures.js';
import { Matcher, NEVER } from '../../../../src/extensions/label-join/matcher.js';
import { PartitionJoin } from '../../../../src/extensions/label-join/partition-join.js';
import { RecentLabels } from '../../../../src/extensions/label-join/recent-labels.js';
import { windowOf } from '../../../../src/extensions/label-join/settings.js';
import { Spans } from '../../../../src/records/formats/framing.js';
import { KeyTimeReader } from '../../../../src/records/key-time/reader.js';
import { position } from '../../../../src/records/stream/ranges.js';
import { silent } from '../support.js';

const DELAYS = { seed: 1, learnAfter: 10, wait: 1000 };
const RECORDS = 8;
/** No window closes by this watermark, so only stored commits are released. */
const PROGRESS = { watermark: 0, watermarkOffsets: [0], ends: [0], maxTime: Infinity };

const commitOf = ([start, end, isFollowUp]) => ({
  start,
  end,
  isFollowUp,
  outcomeStarts: [0],
  outcomeEnds: [0],
  horizon: NEVER,
  clock: 1e6,
});

async function fill(buffers) {
  const reader = new KeyTimeReader(
    { key: 'id', time: 'ts', timeUnit: 'ms', limits: { recordBytes: 1000, depth: 4 } },
    {},
  );
  const spans = new Spans();
  let text = '';
  for (let offset = 0; offset < RECORDS; offset++) {
    const start = text.length;
    text += JSON.stringify({ id: `k${offset}`, ts: 100 + offset });
    spans.add(start, text.length, offset, 0);
  }
  const piece = { layout: { format: 'json' }, bytes: Buffer.from(text), spans, end: position(RECORDS) };
  await reader.read(piece);
  for (const buffer of buffers) await buffer.append(piece, reader);
}

/** Replays stored commits, each as [start, end, isFollowUp], in turns as a trainer does. Returns the order of release. */
async function replay(completeCommits, earlyCommits) {
  const pool = new BufferPool(1 << 20, new Spill(tmpdir(), 0, WAITING_EXAMPLES));
  onTestFinished(() => pool.spill.close());
  const window = windowOf(DELAYS);
  const complete = new PartitionJoin({
    name: 't/0',
    position: 0,
    commits: completeCommits.map(commitOf),
    window,
    buffer: new ExampleBuffer(pool),
    matcher: new Matcher(window, noCounts(), new RecentLabels(64)),
  });
  const start = { position: 0, commits: earlyCommits.map(commitOf), learnedUntil: earlyCommits.at(-1)[1] };
  const pass = new EarlyPass(complete, start, DELAYS, pool, silent);
  await fill([complete.buffer, pass.join.buffer]);
  const released = [];
  for (let turn = 0; turn < RECORDS; turn++) {
    const proposed = complete.propose(PROGRESS);
    const commit = proposed && pass.admitComplete(proposed);
    if (commit) {
      complete.take(commit, new Spans());
      released.push(`${commit.isFollowUp ? 'follow-up' : 'complete'} ${commit.start}`);
    }
    await pass.prepare();
    const early = pass.isEnabled(PROGRESS, true) && pass.propose(PROGRESS);
    if (!early) continue;
    pass.take(early);
    pass.applied = early.end;
    released.push(`early ${early.start}`);
  }
  return released;
}

test('replayed early labels wait for the examples before them, which their history counts', async () => {
  const complete = [
    [0, 2, true],
    [2, 4, false],
    [4, 6, false],
  ];
  const early = [
    [0, 2],
    [6, 8],
  ];
  expect(await replay(complete, early)).toEqual(['early 0', 'follow-up 0', 'complete 2', 'complete 4', 'early 6']);
});

test('they do not wait for follow-ups whose own early commits are gone', async () => {
  expect(await replay([[0, 4, true]], [[4, 8]])).toEqual(['early 4', 'follow-up 0']);
});
