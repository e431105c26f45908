import { Notifier } from '../../base/waiting.js';
import type { Reply, Roster, Step, Stepped } from '../rpc/generated/shard.js';
import { type BarrierMember, BarrierMembers } from './members.js';
import { AGGREGATION_TIMEOUT_MS } from './push-aggregator.js';

/** A wait is answered after this long at most, and asked again. That renews the lease, and keeps the link from timing out. */
const LONGEST_POLL_MS = 1000;
const POLLS_A_LEASE = 4;

const answer = (verdict: Stepped['verdict']): Stepped => ({ verdict, round: 0, workers: 0, examples: 0 });
const isBounded = ({ rules }: BarrierMember): boolean => rules.consistency === 'bounded';

/**
 * Keeps the workers of all trainers in step. Only shard 0 is asked, so shards cannot disagree or wait for each other. It
 * decides when a push is sent, never whether rows count, so all of it can be lost in a restart.
 */
export class Barrier {
  private readonly seats = new BarrierMembers();
  private readonly changes = new Notifier();
  /** The open round. */
  private round = 1;
  private readonly arrivals = new Map<BarrierMember, { examples: number; isResent: boolean }>();
  /** What each worker of a closed round is told, until it is done. */
  private readonly verdicts = new WeakMap<BarrierMember, Stepped>();
  /** The last round, while the shards may still be applying it. */
  private settling: { seats: Set<BarrierMember>; until: number } | undefined;
  /** The rounds that the slowest bounded worker has finished. It never falls: a newcomer starts here. */
  private floor = 0;

  enrol(roster: Roster, link: object): Reply {
    this.seats.enrol(roster, link);
    this.review();
    return {};
  }

  disconnect(link: object): void {
    for (const seat of this.seats.disconnect(link)) {
      this.arrivals.delete(seat);
      this.settling?.seats.delete(seat);
    }
    this.review();
  }

  async step(step: Step, link: object): Promise<Stepped> {
    const seat = this.seats.getOrAdd(step.team, step.worker, step.rules);
    seat.heardAt = Date.now();
    seat.workingOn = step.kind === 'DONE' ? undefined : link;
    if (step.kind === 'ENTER') return this.enter(seat);
    if (step.kind === 'ARRIVE') return this.arrive(seat, step);
    if (step.kind === 'DONE') this.finish(seat);
    return answer('GO');
  }

  private async enter(seat: BarrierMember): Promise<Stepped> {
    this.verdicts.delete(seat);
    this.arrivals.delete(seat);
    const mayStart = (): boolean => (isBounded(seat) ? seat.clock - this.floor <= seat.rules.slack : !this.settling);
    if (!(await this.until(seat, mayStart))) return answer('WAIT');
    return {
      ...answer('GO'),
      round: isBounded(seat) ? seat.clock + 1 : this.round,
      workers: this.seats.active().length,
    };
  }

  private async arrive(seat: BarrierMember, { round, examples }: Step): Promise<Stepped> {
    if (!this.verdicts.has(seat)) {
      const isResent = round === 0;
      if (!isResent && round !== this.round) return answer('LATE');
      this.arrivals.set(seat, { examples, isResent });
      await this.until(seat, () => this.verdicts.has(seat));
    }
    return this.verdicts.get(seat) ?? answer('WAIT');
  }

  private finish(seat: BarrierMember): void {
    if (isBounded(seat)) seat.clock++;
    // A shard answers the pushes of a round only once it has applied them all, so one worker can speak for the rest.
    if (this.settling?.seats.has(seat)) this.settling.seats.clear();
    this.verdicts.delete(seat);
    this.arrivals.delete(seat);
    this.review();
  }

  private async until(seat: BarrierMember, isMet: () => boolean): Promise<boolean> {
    this.review();
    if (isMet()) return true;
    let isDue = false;
    const timer = setTimeout(
      () => {
        isDue = true;
        this.review();
        this.changes.notify();
      },
      Math.min(LONGEST_POLL_MS, seat.rules.leaseMs / POLLS_A_LEASE),
    );
    while (!isMet() && !isDue) await this.changes.changed();
    clearTimeout(timer);
    return isMet();
  }

  private review(): void {
    const members = this.seats.active();
    this.raiseFloor(members.filter(isBounded));
    if (this.settling && (this.settling.seats.size === 0 || Date.now() >= this.settling.until)) {
      this.settling = undefined;
      this.changes.notify();
    }
    if (!this.settling) this.closeRound(members.filter((seat) => !isBounded(seat)));
  }

  private raiseFloor(members: BarrierMember[]): void {
    for (const seat of members) seat.clock = Math.max(seat.clock, this.floor);
    const slowest = Math.min(...members.map(({ clock }) => clock));
    if (members.length === 0 || slowest === this.floor) return;
    this.floor = slowest;
    this.changes.notify();
  }

  private closeRound(members: BarrierMember[]): void {
    const arrived = members.filter((seat) => this.arrivals.has(seat));
    if (arrived.length === 0) return;
    // A push that is sent again rides along. If it could close a round, it would make the punctual workers late.
    const punctual = arrived.filter((seat) => !this.arrivals.get(seat)?.isResent);
    const mayLack = punctual.length > 0 ? Math.min(...punctual.map(({ rules }) => rules.slack)) : 0;
    if (members.length - arrived.length > mayLack) return;
    const examples = arrived.reduce((sum, seat) => sum + (this.arrivals.get(seat)?.examples ?? 0), 0);
    for (const seat of arrived)
      this.verdicts.set(seat, { verdict: 'GO', round: this.round, workers: arrived.length, examples });
    this.arrivals.clear();
    this.round++;
    this.settling = { seats: new Set(arrived), until: Date.now() + 2 * AGGREGATION_TIMEOUT_MS };
    this.changes.notify();
  }
}
