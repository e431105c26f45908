import { failure } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import { type RetryPolicy, retry } from '../../base/retry.js';
import { Notifier, sleep, unlessAborted, within } from '../../base/waiting.js';
import { ANSWER_MS, type Call, Connections, isCoordinatorMoving } from '../client/connections.js';
import { outageRemedy, rootCause, throwIfFatal } from '../client/errors.js';
import type { PartitionId } from '../protocol/exchange.js';
import { byTopic, protocolError } from '../protocol/exchange.js';
import type { JoinGroupResponse } from '../protocol/join-group.js';
import { joinGroupRequest } from '../protocol/join-group.js';
import type { KafkaConfig } from '../settings.js';
import { assignInTurn, type Conflict, GroupProtocol, type GroupTerms, partitionsIn } from './group-protocol.js';
import { BROKER_REMEDY, SILENT_MS, type TopicWatch } from './topic-watch.js';

/** How often a member that was refused asks again. Its asking does not disturb the group. */
const REFUSED_RETRY_MS = 500;
/** A member that was killed is dropped after the group's timeout. This much more is allowed for the coordinator. */
const REFUSED_MARGIN_MS = 5000;
const LEAVE_MS = 3000;
/** With these errors the coordinator tells a member to join again. They are no outage, so there is no backoff. */
const REJOIN_ERRORS = ['UNKNOWN_MEMBER_ID', 'MEMBER_ID_REQUIRED', 'REBALANCE_IN_PROGRESS', 'ILLEGAL_GENERATION'];

export interface Assignment {
  partitions: Record<string, number[]>;
  /** Given when the group has moved on from this assignment. */
  revoked: AbortSignal;
}

export interface Commit extends PartitionId {
  offset: number;
  metadata: string | null;
}

/** This process's place in the consumer group. It sends heartbeats by itself, however long learning stalls. */
export class Membership {
  private readonly connections: Connections;
  private readonly protocol: GroupProtocol;
  private readonly changes = new Notifier();
  private readonly closing = new AbortController();
  private memberId = '';
  private generation = -1;
  /** The partitions that this member dealt out, if it leads the group. */
  private dealt = Infinity;
  private current: Assignment | undefined;
  private revoke = new AbortController();
  private heardAt = 0;
  private refusal: (Conflict & { since: number }) | undefined;
  private outage: { cause: string; since: number } | undefined;
  private fatal: unknown;

  constructor(
    private readonly config: KafkaConfig,
    private readonly terms: GroupTerms,
    private readonly watch: TopicWatch,
    private readonly log: Log,
  ) {
    this.connections = new Connections(config, log);
    this.protocol = new GroupProtocol(terms, [...new Set(config.topic)]);
    this.participate().catch((error: unknown) => {
      this.fatal = error;
      this.change();
    });
  }

  /** Waits until the group has settled. */
  async assignment(signal: AbortSignal): Promise<Assignment | undefined> {
    while (!this.current && !this.fatal && !signal.aborted) await unlessAborted(this.changes.changed(), signal);
    if (this.fatal) throw this.fatal;
    return signal.aborted ? undefined : this.current;
  }

  problem(): Problem | undefined {
    const { refusal, outage } = this;
    if (refusal) {
      const remedy = `None is needed if this process replaces the other, which is waited for. ${refusal.remedy}`;
      return { code: 'group_in_use', severity: 'error', cause: refusal.cause, remedy };
    }
    if (this.current || !outage || Date.now() - outage.since < SILENT_MS) return undefined;
    return { code: 'broker_unavailable', severity: 'error', cause: `${outage.cause}.`, remedy: BROKER_REMEDY };
  }

  /** Returns whether the broker took the offsets. If not, a later commit replaces them. */
  async commit(commits: Commit[]): Promise<boolean> {
    if (!this.current) return false;
    const topics = byTopic(commits.map((commit) => ({ ...commit, offset: String(commit.offset) })));
    const request = { ...this.identity(), topics };
    return this.ask((broker) => broker.offsetCommit(request), this.requestDeadline).then(
      () => true,
      () => false,
    );
  }

  async close(): Promise<void> {
    this.closing.abort();
    // A request to join holds its connection until the rebalance ends.
    if (!this.current) this.connections.disconnect();
    await within(LEAVE_MS, this.leave());
    this.connections.close();
  }

  /** Short enough to try another connection before the group drops this member. */
  private get requestDeadline(): number {
    return Math.min(ANSWER_MS, Math.max(SILENT_MS, this.config.groupTimeout / 3));
  }

  private identity(): { groupId: string; groupGenerationId: number; memberId: string } {
    return { groupId: this.terms.group, groupGenerationId: this.generation, memberId: this.memberId };
  }

  private ask<Answer>(call: Call<Answer>, deadline?: number): Promise<Answer> {
    return this.connections.callCoordinator(this.terms.group, call, deadline);
  }

  private change(partitions?: Record<string, number[]>): void {
    this.revoke.abort();
    this.revoke = new AbortController();
    this.current = partitions && { partitions, revoked: this.revoke.signal };
    this.changes.notify();
  }

  private async participate(): Promise<void> {
    const { signal } = this.closing;
    const policy: RetryPolicy = {
      timeout: this.config.timeout,
      signal,
      isRetryable: (error) => {
        throwIfFatal(error, this.config);
        this.recordOutage(error);
        return true;
      },
      report: (error) => {
        if (!isCoordinatorMoving(error)) this.log.warn(`${this.outage?.cause}. Trying again.`);
      },
      giveUp: (error) => {
        const remedy = outageRemedy(error, 'Check the broker');
        return failure(`${this.outage?.cause}, and source.kafka.timeout has passed. ${remedy}.`, error);
      },
    };
    while (!signal.aborted) {
      const status = await retry(() => this.joinOrHeartbeat(), policy);
      this.outage = undefined;
      if (status === 'refused') await this.awaitOthers();
      else if (this.current) await sleep(Math.min(1000, this.config.groupTimeout / 4), signal);
    }
  }

  /** Sends a heartbeat if this member has an assignment, and otherwise joins. Returns undefined once it is closed. */
  private async joinOrHeartbeat(): Promise<'member' | 'refused' | undefined> {
    const { signal } = this.closing;
    while (!signal.aborted) {
      try {
        await (this.current ? this.beat() : this.join());
        this.heardAt = Date.now();
        return 'member';
      } catch (error) {
        if (signal.aborted) break;
        const { type = '' } = rootCause(error);
        if (type === 'INCONSISTENT_GROUP_PROTOCOL') return 'refused';
        if (!REJOIN_ERRORS.includes(type)) throw error;
        if (type === 'UNKNOWN_MEMBER_ID') this.memberId = '';
        this.change();
      }
    }
    return undefined;
  }

  private async join(): Promise<void> {
    const { group } = this.terms;
    const { groupTimeout } = this.config;
    const deadline = groupTimeout + ANSWER_MS;
    const request: Call<JoinGroupResponse> = async ({ connectionPool }) => {
      const offers = this.protocol.offers();
      const joined = await connectionPool.send(joinGroupRequest(group, this.memberId, groupTimeout, offers));
      if (joined.errorCode === 0) return joined;
      const error = protocolError(joined.errorCode);
      if (error.type === 'MEMBER_ID_REQUIRED') this.memberId = joined.memberId;
      throw Object.assign(error, { apiName: 'JoinGroup' });
    };
    const { memberId, generationId, leaderId, members } = await this.ask(request, deadline);
    this.memberId = memberId;
    this.generation = generationId;
    this.refusal = undefined;
    this.dealt = Infinity;
    const groupAssignment = leaderId === memberId ? await this.deal(members.map((member) => member.memberId)) : [];
    const sync = { groupId: group, generationId, memberId, groupAssignment };
    const { memberAssignment } = await this.ask((broker) => broker.syncGroup(sync), deadline);
    this.change(partitionsIn(memberAssignment));
  }

  private async deal(memberIds: string[]): Promise<ReturnType<typeof assignInTurn>> {
    const { topics } = await this.connections.metadata([...new Set(this.config.topic)]);
    this.dealt = topics.reduce((sum, { partitions }) => sum + partitions.length, 0);
    return assignInTurn(memberIds, topics);
  }

  private async beat(): Promise<void> {
    await this.ask((broker) => broker.heartbeat(this.identity()), this.requestDeadline);
    // When its leader joins again, the whole group rebalances.
    if (this.watch.partitionCount > this.dealt) this.change();
  }

  private async leave(): Promise<void> {
    const { memberId } = this;
    this.memberId = '';
    // A member that cannot leave is dropped after the group's timeout.
    if (memberId)
      await this.ask((broker) => broker.leaveGroup({ groupId: this.terms.group, memberId })).catch(() => {});
  }

  private recordOutage(error: unknown): void {
    // The assignment survives a change of coordinator, until the session timeout would have expelled this member.
    if (Date.now() - this.heardAt >= this.config.groupTimeout) this.change();
    this.refusal = undefined;
    const cause = `Cannot take part in the consumer group ${this.terms.group} (${rootCause(error).message})`;
    this.outage = { cause, since: this.outage?.since ?? Date.now() };
  }

  /** The group has refused this member. Those in it may have been killed, or be about to stop, so they get time to go. */
  private async awaitOthers(): Promise<void> {
    // The coordinator would hold up the others' rebalance for an id that it has given out.
    await this.leave();
    const described = await this.ask((broker) => broker.describeGroups({ groupIds: [this.terms.group] })).catch(
      () => undefined,
    );
    const description = described?.groups[0];
    const conflict = this.protocol.conflictWith(description);
    const wait = this.config.groupTimeout + REFUSED_MARGIN_MS;
    const since = this.refusal?.since ?? Date.now();
    if (!conflict.mayPass || Date.now() - since >= wait) throw failure(`${conflict.cause} ${conflict.remedy}`);
    if (!this.refusal)
      this.log.info(`Waiting up to ${Math.round(wait / 1000)} s for another member of the group to leave`);
    this.refusal = { ...conflict, since };
    await sleep(REFUSED_RETRY_MS, this.closing.signal);
  }
}
