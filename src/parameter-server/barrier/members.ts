import { assertRequest } from '../refusal.js';
import type { Roster, Rules } from '../rpc/generated/shard.js';

const MAX_MEMBERS = 10_000;
const MAX_TRAINER_ID_LENGTH = 100;
const MAX_LEASE_MS = 2 ** 31;

/** A worker, as the barrier knows it. */
export interface BarrierMember {
  /** The id of the worker's trainer. */
  trainer: string;
  worker: number;
  rules: Rules;
  /** The trainer's connection, while the trainer reports that the worker has work. */
  enrolledBy?: object;
  /** The worker's own connection, from its start of a round until it is done. */
  workingOn?: object;
  lastSeenAt: number;
  /** The rounds that the worker has finished. Only bounded consistency uses it. */
  clock: number;
}

/**
 * Tracks the workers that a barrier waits for: those with work, an open connection and an unexpired lease. An idle,
 * finished or dead worker therefore delays nobody.
 */
export class BarrierMembers {
  private readonly members = new Map<string, BarrierMember>();

  active(): BarrierMember[] {
    const now = Date.now();
    const active: BarrierMember[] = [];
    for (const [name, member] of this.members) {
      const hasWork = member.enrolledBy || member.workingOn;
      const isAlive = now - member.lastSeenAt < member.rules.leaseMs;
      if (hasWork && isAlive) active.push(member);
      else if (!hasWork && !isAlive) this.members.delete(name);
    }
    return active;
  }

  getOrAdd(trainer: string, worker: number, rules: Rules | undefined): BarrierMember {
    assertRequest(rules && rules.leaseMs > 0 && rules.leaseMs <= MAX_LEASE_MS, 'a barrier needs rules with a lease');
    assertRequest(['sync', 'bounded', 'quorum'].includes(rules.consistency), 'unknown consistency; upgrade the shard');
    const name = `${worker} ${trainer}`;
    let member = this.members.get(name);
    if (!member) {
      assertRequest(
        trainer.length <= MAX_TRAINER_ID_LENGTH,
        `a trainer's id has at most ${MAX_TRAINER_ID_LENGTH} characters`,
      );
      assertRequest(this.members.size < MAX_MEMBERS, `a barrier takes at most ${MAX_MEMBERS} workers`);
      member = { trainer, worker, rules, lastSeenAt: -Infinity, clock: 0 };
      this.members.set(name, member);
    }
    member.rules = rules;
    return member;
  }

  /** A worker's lease starts when it gets work. After that only the worker itself can renew it. */
  enrol({ trainer, workers, rules }: Roster, connection: object): void {
    const busy = new Set(workers.map((worker) => this.getOrAdd(trainer, worker, rules)));
    for (const member of this.members.values()) {
      if (member.trainer !== trainer) continue;
      if (busy.has(member) && !member.enrolledBy) member.lastSeenAt = Date.now();
      member.enrolledBy = busy.has(member) ? connection : undefined;
    }
  }

  /** Returns the workers that were working over this connection. */
  disconnect(connection: object): BarrierMember[] {
    const gone: BarrierMember[] = [];
    for (const member of this.members.values()) {
      if (member.enrolledBy === connection) member.enrolledBy = undefined;
      if (member.workingOn !== connection) continue;
      member.workingOn = undefined;
      member.lastSeenAt = -Infinity;
      gone.push(member);
    }
    return gone;
  }
}
