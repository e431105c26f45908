import { failure } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import { type RetryPolicy, retry } from '../../base/retry.js';
import { Notifier, sleep, unlessAborted, within } from '../../base/waiting.js';
import { type BrokerCall, Connections, isCoordinatorMoving, RESPONSE_TIMEOUT_MS } from '../client/connections.js';
import { outageRemedy, rootCause, throwIfFatal } from '../client/errors.js';
import type { PartitionId } from '../protocol/exchange.js';
import { byTopic, protocolError } from '../protocol/exchange.js';
import type { JoinGroupResponse } from '../protocol/join-group.js';
import { joinGroupRequest } from '../protocol/join-group.js';
import type { KafkaConfig } from '../settings.js';
import {
  assignRoundRobin,
  decodeAssignment,
  type GroupConflict,
  type GroupOptions,
  GroupProtocol,
} from './group-protocol.js';
import { BROKER_REMEDY, type TopicWatch, UNRESPONSIVE_MS } from './topic-watch.js';

/** How often a refused member tries to join again. These attempts do not trigger a rebalance. */
const REFUSED_RETRY_MS = 500;
/** The coordinator expels a killed member after the session timeout. A refused member waits this much longer. */
const REFUSED_MARGIN_MS = 5000;
const LEAVE_TIMEOUT_MS = 3000;
/** With these errors the coordinator tells a member to join again. They are no outage, so there is no backoff. */
const REJOIN_ERRORS = ['UNKNOWN_MEMBER_ID', 'MEMBER_ID_REQUIRED', 'REBALANCE_IN_PROGRESS', 'ILLEGAL_GENERATION'];

export interface GroupAssignment {
  partitions: Record<string, number[]>;
  /** Aborts when a rebalance revokes this assignment. */
  revoked: AbortSignal;
}

export interface OffsetCommit extends PartitionId {
  offset: number;
  metadata: string | null;
}

/** This process's membership of a consumer group. Heartbeats run in the background, even while learning stalls. */
export class GroupMembership {
  private readonly connections: Connections;
  private readonly protocol: GroupProtocol;
  private readonly changes = new Notifier();
  private readonly closing = new AbortController();
  private memberId = '';
  private generation = -1;
  /** The number of partitions that this member assigned, if it leads the group. */
  private assignedCount = Infinity;
  private current: GroupAssignment | undefined;
  private revoke = new AbortController();
  private lastContactAt = 0;
  private refusal: (GroupConflict & { since: number }) | undefined;
  private outage: { cause: string; since: number } | undefined;
  private fatalError: unknown;

  constructor(
    private readonly config: KafkaConfig,
    private readonly options: GroupOptions,
    private readonly watch: TopicWatch,
    private readonly log: Log,
  ) {
    this.connections = new Connections(config, log);
    this.protocol = new GroupProtocol(options, [...new Set(config.topic)]);
    this.participate().catch((error: unknown) => {
      this.fatalError = error;
      this.setAssignment();
    });
  }

  /** Waits until no rebalance is in progress. */
  async assignment(signal: AbortSignal): Promise<GroupAssignment | undefined> {
    while (!this.current && !this.fatalError && !signal.aborted) await unlessAborted(this.changes.changed(), signal);
    if (this.fatalError) throw this.fatalError;
    return signal.aborted ? undefined : this.current;
  }

  problem(): Problem | undefined {
    const { refusal, outage } = this;
    if (refusal) {
      const remedy = `No action is needed if this process replaces the other, since it waits for that one to leave. ${refusal.remedy}`;
      return { code: 'group_in_use', severity: 'error', cause: refusal.cause, remedy };
    }
    if (this.current || !outage || Date.now() - outage.since < UNRESPONSIVE_MS) return undefined;
    return { code: 'broker_unavailable', severity: 'error', cause: `${outage.cause}.`, remedy: BROKER_REMEDY };
  }

  /** Returns whether the coordinator accepted the commit. If not, a later commit replaces it. */
  async commit(commits: OffsetCommit[]): Promise<boolean> {
    if (!this.current) return false;
    const topics = byTopic(commits.map((commit) => ({ ...commit, offset: String(commit.offset) })));
    const request = { ...this.identity(), topics };
    return this.callCoordinator((broker) => broker.offsetCommit(request), this.requestTimeout).then(
      () => true,
      () => false,
    );
  }

  async close(): Promise<void> {
    this.closing.abort();
    // A JoinGroup request blocks its connection until the rebalance ends.
    if (!this.current) this.connections.disconnect();
    await within(LEAVE_TIMEOUT_MS, this.leave());
    this.connections.close();
  }

  /** This is short enough to try another connection before the session times out. */
  private get requestTimeout(): number {
    return Math.min(RESPONSE_TIMEOUT_MS, Math.max(UNRESPONSIVE_MS, this.config.groupTimeout / 3));
  }

  private identity(): { groupId: string; groupGenerationId: number; memberId: string } {
    return { groupId: this.options.group, groupGenerationId: this.generation, memberId: this.memberId };
  }

  private callCoordinator<Result>(call: BrokerCall<Result>, timeout?: number): Promise<Result> {
    return this.connections.callCoordinator(this.options.group, call, timeout);
  }

  private setAssignment(partitions?: Record<string, number[]>): void {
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
      if (status === 'refused') await this.waitForOtherMembers();
      else if (this.current) await sleep(Math.min(1000, this.config.groupTimeout / 4), signal);
    }
  }

  /** Sends a heartbeat if this member has an assignment, and otherwise joins. Returns undefined once it is closed. */
  private async joinOrHeartbeat(): Promise<'member' | 'refused' | undefined> {
    const { signal } = this.closing;
    while (!signal.aborted) {
      try {
        await (this.current ? this.heartbeat() : this.join());
        this.lastContactAt = Date.now();
        return 'member';
      } catch (error) {
        if (signal.aborted) break;
        const { type = '' } = rootCause(error);
        if (type === 'INCONSISTENT_GROUP_PROTOCOL') return 'refused';
        if (!REJOIN_ERRORS.includes(type)) throw error;
        if (type === 'UNKNOWN_MEMBER_ID') this.memberId = '';
        this.setAssignment();
      }
    }
    return undefined;
  }

  private async join(): Promise<void> {
    const { group } = this.options;
    const { groupTimeout } = this.config;
    const timeout = groupTimeout + RESPONSE_TIMEOUT_MS;
    const request: BrokerCall<JoinGroupResponse> = async ({ connectionPool }) => {
      const protocols = this.protocol.protocols();
      const joined = await connectionPool.send(joinGroupRequest(group, this.memberId, groupTimeout, protocols));
      if (joined.errorCode === 0) return joined;
      const error = protocolError(joined.errorCode);
      if (error.type === 'MEMBER_ID_REQUIRED') this.memberId = joined.memberId;
      throw Object.assign(error, { apiName: 'JoinGroup' });
    };
    const { memberId, generationId, leaderId, members } = await this.callCoordinator(request, timeout);
    this.memberId = memberId;
    this.generation = generationId;
    this.refusal = undefined;
    this.assignedCount = Infinity;
    const groupAssignment =
      leaderId === memberId ? await this.assignPartitions(members.map((member) => member.memberId)) : [];
    const sync = { groupId: group, generationId, memberId, groupAssignment };
    const { memberAssignment } = await this.callCoordinator((broker) => broker.syncGroup(sync), timeout);
    this.setAssignment(decodeAssignment(memberAssignment));
  }

  private async assignPartitions(memberIds: string[]): Promise<ReturnType<typeof assignRoundRobin>> {
    const { topics } = await this.connections.metadata([...new Set(this.config.topic)]);
    this.assignedCount = topics.reduce((sum, { partitions }) => sum + partitions.length, 0);
    return assignRoundRobin(memberIds, topics);
  }

  private async heartbeat(): Promise<void> {
    await this.callCoordinator((broker) => broker.heartbeat(this.identity()), this.requestTimeout);
    // Partitions were added. When the group's leader joins again, the whole group rebalances.
    if (this.watch.partitionCount > this.assignedCount) this.setAssignment();
  }

  private async leave(): Promise<void> {
    const { memberId } = this;
    this.memberId = '';
    if (!memberId) return;
    const request = { groupId: this.options.group, memberId };
    // A member that cannot leave is expelled after the session timeout.
    await this.callCoordinator((broker) => broker.leaveGroup(request)).catch(() => {});
  }

  private recordOutage(error: unknown): void {
    // The assignment survives a change of coordinator, until the session timeout would have expelled this member.
    if (Date.now() - this.lastContactAt >= this.config.groupTimeout) this.setAssignment();
    this.refusal = undefined;
    const cause = `Cannot take part in the consumer group ${this.options.group} (${rootCause(error).message})`;
    this.outage = { cause, since: this.outage?.since ?? Date.now() };
  }

  /** After a refusal, waits for the other members to leave, since they may have been killed or be about to stop. */
  private async waitForOtherMembers(): Promise<void> {
    // The coordinator would delay the other members' rebalance for a member id that it has issued.
    await this.leave();
    const request = { groupIds: [this.options.group] };
    const described = await this.callCoordinator((broker) => broker.describeGroups(request)).catch(() => undefined);
    const conflict = this.protocol.conflictWith(described?.groups[0]);
    const wait = this.config.groupTimeout + REFUSED_MARGIN_MS;
    const since = this.refusal?.since ?? Date.now();
    if (!conflict.mayBePredecessor || Date.now() - since >= wait) throw failure(`${conflict.cause} ${conflict.remedy}`);
    if (!this.refusal)
      this.log.info('Waiting for another member of the consumer group to leave', {
        maxSeconds: Math.round(wait / 1000),
      });
    this.refusal = { ...conflict, since };
    await sleep(REFUSED_RETRY_MS, this.closing.signal);
  }
}
