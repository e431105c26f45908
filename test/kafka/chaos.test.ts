// Every example is learned once and with its label, through faults in a backfill, in its handover and on the topic.
// CHAOS_SEED picks the data and the faults. `npm run soak` runs three seeds of 100 faults.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { scratch, succeed } from '../support/cli.js';
import { needs } from '../support/needs.js';
import { IS_SOAK } from '../support/soak.js';
import { seededRandom } from '../support/statistics.js';
import {
  calmRun,
  expectExactHistory,
  expectExactWeights,
  expectedLosses,
  expectPublishedLabels,
  truthOf,
} from './chaos/checks.js';
import { Cluster, learnedIn } from './chaos/cluster.js';
import { strike } from './chaos/faults.js';
import { longSchedule, SHORT_SCHEDULE } from './chaos/schedule.js';
import { WAIT } from './chaos/traffic.js';

const SEEDS = process.env.CHAOS_SEED ? [Number(process.env.CHAOS_SEED)] : IS_SOAK ? [1, 2, 3] : [1];
const BACKFILL_ROWS = IS_SOAK ? 6000 : 3000;
/** The backfill waits at this row, whose window ends after the handover, until the topic's outcomes go on. */
const FIRST_WAITING_ROW = BACKFILL_ROWS - WAIT / 1000;
/** A slow network to the shards makes the files last through their faults. */
const BACKFILL_BYTES_PER_SECOND = 30_000;
/** The short form's few thousand rows leave more noise in the weights. A model that ignores its features is 10% worse. */
const LOSS_TOLERANCE = IS_SOAK ? 0.01 : 0.02;

const hasStarted = ({ backfill }) => backfill !== undefined;

function phaseOf(statuses) {
  if (statuses.some(({ backfill }) => backfill.phase === 'topic')) return 'topic';
  return learnedIn(statuses) < FIRST_WAITING_ROW ? 'files' : 'handover';
}

/** Inflicts the faults. Returns how many of each kind there were, and how many struck in each phase. */
async function disturb(cluster, schedule, random) {
  const kinds = {};
  const phases = { files: 0, handover: 0, topic: 0 };
  let learned = 0;
  let replayed = 0;
  async function round(names, isReady, beforeStrike?) {
    const statuses = await cluster.reaches('learning', (all) => all.every(hasStarted) && isReady(all));
    const phase = phaseOf(statuses);
    const reader = statuses.findIndex(({ backfill }) => backfill.phase === 'files');
    replayed = Math.max(replayed, ...statuses.map((status) => status.replayed));
    await beforeStrike?.();
    await sleep(600 * random());
    if (IS_SOAK)
      console.log(`${new Date().toISOString()} ${phase}, ${learnedIn(statuses)} learned: ${names.join(', ')}`);
    await strike(cluster, names, reader < 0 ? Math.floor(2 * random()) : reader, random);
    for (const name of names) kinds[name] = (kinds[name] ?? 0) + 1;
    phases[phase] += names.length;
    learned = Math.max(learned, learnedIn(statuses), learnedIn(await cluster.reaches('an answer', () => true)));
  }
  const hasLearned = (statuses) => learnedIn(statuses) > learned;
  const isWaiting = (statuses) => learnedIn(statuses) >= FIRST_WAITING_ROW;

  cluster.throttle(BACKFILL_BYTES_PER_SECOND);
  for (const [index, names] of schedule.files.entries()) {
    const rows = (index * FIRST_WAITING_ROW) / (schedule.files.length + 1);
    await round(names, (statuses) => isWaiting(statuses) || (hasLearned(statuses) && learnedIn(statuses) > rows));
  }
  cluster.throttle(Infinity);
  for (const names of schedule.waiting) await round(names, isWaiting);
  // These outcomes release the last rows of the files, so the next faults strike as the trainers turn to the topic.
  const release = async () => {
    await cluster.traffic.sendUntil(BACKFILL_ROWS + WAIT / 1000 + 1);
    cluster.traffic.play();
  };
  await round(schedule.handover, isWaiting, release);
  for (const [index, names] of schedule.topic.entries()) {
    // Only a cluster that has caught up learns early. Every fourth round strikes sooner, during the recovery.
    const closed = cluster.traffic.sent - WAIT / 1000;
    const hasCaughtUp = (statuses) => learnedIn(statuses) > closed && statuses.some(({ join }) => join.early > 0);
    await round(names, index % 4 === 3 ? hasLearned : hasCaughtUp);
  }
  return { kinds, phases, replayed };
}

test.for(SEEDS)(
  'each example is learned once through faults, with seed %i',
  { timeout: IS_SOAK ? 1_800_000 : 400_000 },
  async (seed, context) => {
    needs(context, 'own broker', 'kcat');
    const folder = scratch();
    const random = seededRandom(seed);
    const cluster = new Cluster(folder);
    await cluster.start(seed, BACKFILL_ROWS);
    const { kafka, traffic, trainers, shards, states, group } = cluster;
    const began = Date.now();
    const { kinds, phases, replayed } = await disturb(cluster, IS_SOAK ? longSchedule(random) : SHORT_SCHEDULE, random);

    await traffic.finish();
    const truth = truthOf(traffic);
    const ends = await kafka.ends(traffic.topics.shown);
    const committed = () => kafka.committed(group, traffic.topics.shown);
    await expect.poll(committed, { timeout: 90_000, interval: 250 }).toEqual(ends);
    const seconds = (Date.now() - began) / 1000;
    const statuses = await cluster.reaches('the end', (all) => all.every((one) => learnedIn([one]) >= truth.length));
    for (const status of statuses)
      expect(status.shards.map(({ examples }) => examples)).toEqual([truth.length, truth.length]);
    // Rows that shard 0 had to replay are not scored.
    const scored = statuses[0].cluster.cumulative.examples;
    expect(scored).toBeLessThanOrEqual(truth.length);
    expect(scored).toBeGreaterThan(truth.length / 2);
    await expectExactHistory(await trainers[0].url(), truth);
    for (const summary of await Promise.all(trainers.map((trainer) => trainer.finish())))
      expect(summary).toMatchObject({ modelExamples: truth.length, rejected: 0 });
    for (const { code, stderr } of await Promise.all(shards.map((shard) => shard.stop()))) expect(code, stderr).toBe(0);

    await expectPublishedLabels(cluster, truth);
    const calm = await calmRun(folder, truth);
    const { keys, learnedEarly } = await expectExactWeights(cluster, calm.keys, truth);
    await succeed(['export', ...states, '--out', folder('disturbed.model')]);
    const [loss, calmLoss] = await expectedLosses(folder, [folder('disturbed.model'), calm.model]);
    const rows = truth.length;
    console.log(
      JSON.stringify({ seed, kinds, phases, seconds, rows, scored, keys, replayed, learnedEarly, loss, calmLoss }),
    );
    expect(Math.abs(loss / calmLoss - 1)).toBeLessThan(LOSS_TOLERANCE);
    expect(Math.min(...Object.values(phases)), 'faults should have struck in every phase').toBeGreaterThan(0);
    expect(replayed, 'a killed shard should have lost rows that had to be sent again').toBeGreaterThan(0);
    expect(learnedEarly, 'some examples should have been learned before their outcomes').toBeGreaterThan(0);
  },
);
