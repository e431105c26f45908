import { assertRequest } from '../refusal.js';
import type { Roster, Rules } from '../rpc/generated/shard.js';

const MAX_SEATS = 10_000;
const MAX_TEAM_LENGTH = 100;
const MAX_LEASE_MS = 2 ** 31;

/** A worker, as the barrier knows it. */
export interface BarrierMember {
  team: string;
  worker: number;
  rules: Rules;
  /** The link of its trainer, while that says that the worker has work. */
  enrolledBy?: object;
  /** Its own link, from its start of a round until it is done. */
  workingOn?: object;
  heardAt: number;
  /** The rounds that it has finished, where each worker counts its own. */
  clock: number;
}

/**
 * Who a barrier waits for: a worker that has work, whose link is open, and that has been heard within its lease. So one that
 * is idle, finished or dead holds nobody up.
 */
export class BarrierMembers {
  private readonly seats = new Map<string, BarrierMember>();

  active(): BarrierMember[] {
    const now = Date.now();
    const members: BarrierMember[] = [];
    for (const [name, seat] of this.seats) {
      const hasWork = seat.enrolledBy || seat.workingOn;
      const isAlive = now - seat.heardAt < seat.rules.leaseMs;
      if (hasWork && isAlive) members.push(seat);
      else if (!hasWork && !isAlive) this.seats.delete(name);
    }
    return members;
  }

  getOrAdd(team: string, worker: number, rules: Rules | undefined): BarrierMember {
    assertRequest(rules && rules.leaseMs > 0 && rules.leaseMs <= MAX_LEASE_MS, 'a barrier needs rules with a lease');
    assertRequest(['sync', 'bounded', 'quorum'].includes(rules.consistency), 'unknown consistency; upgrade the shard');
    const name = `${worker} ${team}`;
    let seat = this.seats.get(name);
    if (!seat) {
      assertRequest(team.length <= MAX_TEAM_LENGTH, `a team's name has at most ${MAX_TEAM_LENGTH} characters`);
      assertRequest(this.seats.size < MAX_SEATS, `a barrier takes at most ${MAX_SEATS} workers`);
      seat = { team, worker, rules, heardAt: -Infinity, clock: 0 };
      this.seats.set(name, seat);
    }
    seat.rules = rules;
    return seat;
  }

  /** A worker's lease starts when it gets work. After that only the worker itself can renew it. */
  enrol({ team, workers, rules }: Roster, link: object): void {
    const busy = new Set(workers.map((worker) => this.getOrAdd(team, worker, rules)));
    for (const seat of this.seats.values()) {
      if (seat.team !== team) continue;
      if (busy.has(seat) && !seat.enrolledBy) seat.heardAt = Date.now();
      seat.enrolledBy = busy.has(seat) ? link : undefined;
    }
  }

  /** Returns the seats whose own link this was. */
  disconnect(link: object): BarrierMember[] {
    const gone: BarrierMember[] = [];
    for (const seat of this.seats.values()) {
      if (seat.enrolledBy === link) seat.enrolledBy = undefined;
      if (seat.workingOn !== link) continue;
      seat.workingOn = undefined;
      seat.heardAt = -Infinity;
      gone.push(seat);
    }
    return gone;
  }
}
