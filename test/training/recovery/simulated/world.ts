import assert from 'node:assert/strict';
import { vi } from 'vitest';
import '../../../../src/app/components.js';
import { pipelineSchema } from '../../../../src/app/settings/schema.js';
import { sleep } from '../../../../src/base/waiting.js';
import { KeyEntry } from '../../../../src/learning/model-file.js';
import { readNewest } from '../../../../src/parameter-server/checkpoints/checkpointer.js';
import { modelOf } from '../../../../src/parameter-server/checkpoints/saved.js';
import { formatKey } from '../../../../src/records/features/hash.js';
import { position } from '../../../../src/records/stream/ranges.js';
import { Machine, QUIET } from './machine.js';
import { TrainerProcess } from './trainer.js';

export const STORM_MS = 2500;
const SETTLING_LIMIT_MS = 120_000;

/** Shards, a consumer group of trainers, and the faults that hit them, on a fake clock. */
export class World {
  private readonly machines: Machine[];
  private readonly trainers: TrainerProcess[] = [];
  private readonly config;
  private readonly faultRate;
  private readonly deadLetters = new Set();
  private readonly alignments = new Map();
  /** For each shard and partition, the furthest that any checkpoint has reached. */
  private readonly everDurable = new Map();
  private readonly violations = [];

  constructor(
    private readonly chance,
    private readonly topic,
    training = {},
    /** Returns the settings of a trainer that starts at a given time. */
    private readonly challengersAt = (_time) => ({}),
  ) {
    const count = chance.between(1, 3);
    const saved = (header) => this.check(() => this.checkSaved(header));
    this.machines = Array.from({ length: count }, (_, index) => new Machine(index, count, chance, saved));
    this.faultRate = chance.pick([0.005, 0.02, 0.05]);
    this.config = pipelineSchema.parse({
      source: { simulate: {} },
      input: { format: 'json', label: 'click', categorical: ['site', 'ad'] },
      // Counts do not depend on the loss, and this one has no AUC bins to add up for each status.
      model: { loss: 'squared', normalize: false },
      training: {
        workers: chance.between(1, 2),
        batchSize: chance.between(3, 16),
        slowStart: chance.next() < 0.05,
        ...training,
      },
      state: { every: chance.pick(['250ms', '500ms']), alignEvery: chance.pick(['1s', '1s', '1h']) },
      evaluation: { windowExamples: 1 },
    });
  }

  /** Runs through the faults, lets everything settle, stops cleanly, and returns each key's count on the disks. */
  async run() {
    vi.useFakeTimers({ now: 0 });
    try {
      let hasEnded = false;
      const life = this.live().finally(() => {
        hasEnded = true;
      });
      life.catch(() => {});
      while (!hasEnded && Date.now() < SETTLING_LIMIT_MS) await vi.advanceTimersByTimeAsync(500);
      if (this.violations.length > 0) throw this.violations[0];
      assert(hasEnded, 'learning never caught up');
      return await life;
    } finally {
      vi.useRealTimers();
    }
  }

  private async live() {
    const { chance, machines } = this;
    for (const machine of machines) await machine.start();
    for (let count = chance.between(1, 2); count > 0; count--) this.join();
    const faults = [];
    while (chance.isStormy && Date.now() < STORM_MS) {
      await sleep(chance.between(100, 900));
      faults.push(chance.next() < 0.5 ? this.failShard(chance.pick(machines)) : this.failTrainer());
    }
    await Promise.all(faults);
    chance.isStormy = false;
    do {
      // A supervisor replaces the trainers that have ended.
      if (this.members().length === 0) this.join();
      else this.rebalance();
      await sleep(200);
    } while (!(await this.hasCaughtUp()));
    for (const trainer of this.members()) trainer.stop();
    while (this.members().length > 0) await sleep(100);
    // A shard gets no chance to save: a trainer that has stopped cleanly must have left all durable.
    for (const machine of machines) machine.kill();
    this.checkEnd();
    return this.savedCounts();
  }

  private members() {
    return this.trainers.filter(({ hasEnded, isStalled }) => !hasEnded && !isStalled);
  }

  private join() {
    const { topic, machines, chance, faultRate } = this;
    const challengers = pipelineSchema.shape.challengers.parse(this.challengersAt(Date.now()));
    const config = { ...this.config, challengers };
    this.trainers.push(
      new TrainerProcess({
        config,
        topic,
        machines,
        chance,
        faultRate,
        onAcknowledged: (name, marks) => this.check(() => this.checkCommit(name, marks)),
        onDeadLetter: ({ at }) => this.deadLetters.add(`${at.partition}/${at.offset}/${at.row}`),
      }),
    );
    this.rebalance();
  }

  /** A stalled trainer is left out of the rebalance, and is not notified. */
  private rebalance() {
    const members = this.members();
    for (const [at, member] of members.entries()) {
      const share = this.topic.filter(({ index }) => index % members.length === at);
      if (String(share.map(({ index }) => index)) !== String(member.assigned.map(({ index }) => index)))
        member.assigned = share;
    }
  }

  private async failShard(machine) {
    const { chance } = this;
    if (!machine.shard) return;
    machine.kill();
    chance.note('shard killed');
    if (chance.strikes('lost disk', 0.2)) machine.files = [];
    else if (machine.files.length > 1 && chance.strikes('damaged checkpoint', 0.4)) machine.files[0].isDamaged = true;
    await sleep(chance.between(1, 800));
    await machine.start();
  }

  private async failTrainer() {
    const { chance } = this;
    const trainer = chance.pick(this.members());
    const fault = trainer
      ? chance.pick(['trainer killed', 'trainer stalled', 'trainer stalled', 'trainer stopped'])
      : '';
    if (fault) chance.note(fault);
    if (fault === 'trainer killed') trainer.kill();
    if (fault === 'trainer stopped') trainer.stop();
    const stall = fault === 'trainer stalled' && trainer.stall(chance.between(300, 2000));
    await sleep(chance.between(1, 300));
    if (this.members().length < 2) this.join();
    else this.rebalance();
    await stall;
    // Once awake, the trainer keeps reading partitions that it has lost, until it is notified of the rebalance.
    if (stall) await sleep(chance.between(100, 800));
    this.rebalance();
  }

  private async hasCaughtUp() {
    const request = { status: { full: false, watermarksOf: this.topic.map(({ name }) => name) } };
    for (const { shard } of this.machines) {
      const { watermarks } = (await shard.connect().respond(request)).status;
      if (watermarks.some(({ applied }, at) => applied < this.topic[at].end)) return false;
    }
    // A new trainer takes the last checkpoint, in case all the others are already on their way out.
    this.join();
    await sleep(300);
    return true;
  }

  /** Production code would take an assertion that fails under it for a failure of its own. */
  private check(assertions) {
    try {
      assertions();
    } catch (error) {
      this.violations.push(error);
    }
  }

  private checkSaved({ index, applied, examples, alignment }) {
    let held = 0;
    for (const { partition, startOffset, startRow, endOffset, endRow } of applied) {
      const start = position(startOffset, startRow);
      const end = position(endOffset, endRow);
      const { rows } = this.topic.find(({ name }) => name === partition);
      held += rows.filter(({ at, features }) => features && at >= start && at < end).length;
      const place = `${index} ${partition}`;
      if (start === 0n) this.everDurable.set(place, Math.max(endOffset, this.everDurable.get(place) ?? 0));
    }
    assert.equal(examples, held, 'a checkpoint has learned other rows than its ranges say');
    if (!alignment) return;
    if (this.alignments.has(alignment)) {
      assert.deepEqual(applied, this.alignments.get(alignment), 'aligned checkpoints differ');
      if (this.chance.isStormy) this.chance.note('checkpoints aligned in the storm');
    }
    this.alignments.set(alignment, applied);
  }

  private checkCommit(name, { safe }) {
    const { origin } = this.topic.find((partition) => partition.name === name);
    for (const index of this.machines.keys()) {
      const durable = Math.max(origin, this.everDurable.get(`${index} ${name}`) ?? 0);
      assert(safe <= durable, 'an offset was committed before it was durable');
    }
  }

  private checkEnd() {
    for (const { error } of this.trainers) if (error && !/disk is full/.test(error.message)) throw error;
    const last = this.trainers.at(-1);
    assert.deepEqual([last.credit.rows, last.credit.bytes], [0, 0], 'credit was not given back');
    const bad = this.topic.flatMap(({ index, rows }) =>
      rows.filter(({ features }) => !features).map(({ offset, place }) => `${index}/${offset}/${place}`),
    );
    assert.deepEqual(this.deadLetters, new Set(bad), 'the dead letters are not the bad rows');
  }

  async savedStates() {
    const states = [];
    for (const machine of this.machines) states.push((await readNewest(machine.store(), QUIET)).restored);
    return states;
  }

  async savedCounts(name?) {
    const counts = new Map();
    for (const block of modelOf(await this.savedStates(), name).blocks) {
      for (let at = 0; at < block.length; at += KeyEntry.words)
        counts.set(formatKey(block[at + KeyEntry.high], block[at + KeyEntry.low]), block[at + KeyEntry.count]);
    }
    return counts;
  }
}
