import { Notifier } from '../../base/waiting.js';
import type { Reply, Roster, Step, Stepped } from '../rpc/generated/shard.js';
import { type BarrierMember, BarrierMembers } from './members.js';
import { AGGREGATION_TIMEOUT_MS } from './push-aggregator.js';

/**
 * A waiting worker is answered within this time, and asks again. That renews its lease and keeps its call from timing
 * out.
 */
const LONGEST_POLL_MS = 1000;
const POLLS_PER_LEASE = 4;

const emptyReply = (verdict: Stepped['verdict']): Stepped => ({ verdict, round: 0, workers: 0, examples: 0 });
const isBounded = ({ rules }: BarrierMember): boolean => rules.consistency === 'bounded';

/**
 * Keeps the workers of all trainers in step. Only shard 0's barrier is used, so shards cannot disagree or wait for each
 * other. It decides when a push is sent, never whether its rows count, so a restart may safely lose its state.
 */
export class Barrier {
  private readonly members = new BarrierMembers();
  private readonly changes = new Notifier();
  /** The open round. */
  private round = 1;
  private readonly arrivals = new Map<BarrierMember, { examples: number; isResent: boolean }>();
  /** The reply for each worker of a closed round, until that worker is done. */
  private readonly replies = new WeakMap<BarrierMember, Stepped>();
  /** The last round, while the shards may still be applying it. */
  private settling: { members: Set<BarrierMember>; until: number } | undefined;
  /** The rounds that the slowest bounded worker has finished. It never falls, and a new worker starts from it. */
  private slowestClock = 0;

  enrol(roster: Roster, connection: object): Reply {
    this.members.enrol(roster, connection);
    this.advance();
    return {};
  }

  disconnect(connection: object): void {
    for (const member of this.members.disconnect(connection)) {
      this.arrivals.delete(member);
      this.settling?.members.delete(member);
    }
    this.advance();
  }

  async step(step: Step, connection: object): Promise<Stepped> {
    const member = this.members.getOrAdd(step.trainer, step.worker, step.rules);
    member.lastSeenAt = Date.now();
    member.workingOn = step.kind === 'DONE' ? undefined : connection;
    if (step.kind === 'ENTER') return this.enter(member);
    if (step.kind === 'ARRIVE') return this.arrive(member, step);
    if (step.kind === 'DONE') this.finish(member);
    return emptyReply('GO');
  }

  private async enter(member: BarrierMember): Promise<Stepped> {
    this.replies.delete(member);
    this.arrivals.delete(member);
    const mayStart = (): boolean =>
      isBounded(member) ? member.clock - this.slowestClock <= member.rules.slack : !this.settling;
    if (!(await this.until(member, mayStart))) return emptyReply('WAIT');
    return {
      ...emptyReply('GO'),
      round: isBounded(member) ? member.clock + 1 : this.round,
      workers: this.members.active().length,
    };
  }

  private async arrive(member: BarrierMember, { round, examples }: Step): Promise<Stepped> {
    if (!this.replies.has(member)) {
      const isResent = round === 0;
      if (!isResent && round !== this.round) return emptyReply('LATE');
      this.arrivals.set(member, { examples, isResent });
      await this.until(member, () => this.replies.has(member));
    }
    return this.replies.get(member) ?? emptyReply('WAIT');
  }

  private finish(member: BarrierMember): void {
    if (isBounded(member)) member.clock++;
    // A shard answers a round's pushes only once it has applied them all, so one finished worker settles the round.
    if (this.settling?.members.has(member)) this.settling.members.clear();
    this.replies.delete(member);
    this.arrivals.delete(member);
    this.advance();
  }

  private async until(member: BarrierMember, isMet: () => boolean): Promise<boolean> {
    this.advance();
    if (isMet()) return true;
    let isDue = false;
    const timer = setTimeout(
      () => {
        isDue = true;
        this.advance();
        this.changes.notify();
      },
      Math.min(LONGEST_POLL_MS, member.rules.leaseMs / POLLS_PER_LEASE),
    );
    while (!isMet() && !isDue) await this.changes.changed();
    clearTimeout(timer);
    return isMet();
  }

  private advance(): void {
    const active = this.members.active();
    this.raiseFloor(active.filter(isBounded));
    if (this.settling && (this.settling.members.size === 0 || Date.now() >= this.settling.until)) {
      this.settling = undefined;
      this.changes.notify();
    }
    if (!this.settling) this.closeRound(active.filter((member) => !isBounded(member)));
  }

  private raiseFloor(members: BarrierMember[]): void {
    for (const member of members) member.clock = Math.max(member.clock, this.slowestClock);
    const slowest = Math.min(...members.map(({ clock }) => clock));
    if (members.length === 0 || slowest === this.slowestClock) return;
    this.slowestClock = slowest;
    this.changes.notify();
  }

  private closeRound(members: BarrierMember[]): void {
    const arrived = members.filter((member) => this.arrivals.has(member));
    if (arrived.length === 0) return;
    // A resent push joins the round but cannot close it, because that would make the punctual workers late.
    const punctual = arrived.filter((member) => !this.arrivals.get(member)?.isResent);
    const mayBeAbsent = punctual.length > 0 ? Math.min(...punctual.map(({ rules }) => rules.slack)) : 0;
    if (members.length - arrived.length > mayBeAbsent) return;
    const examples = arrived.reduce((sum, member) => sum + (this.arrivals.get(member)?.examples ?? 0), 0);
    for (const member of arrived)
      this.replies.set(member, { verdict: 'GO', round: this.round, workers: arrived.length, examples });
    this.arrivals.clear();
    this.round++;
    this.settling = { members: new Set(arrived), until: Date.now() + 2 * AGGREGATION_TIMEOUT_MS };
    this.changes.notify();
  }
}
