/*
 * Decides who may share a consumer group. The coordinator refuses a member that has no protocol in common with the
 * others, before any rebalance. The protocol's name therefore encodes what members must agree on, and Kafka enforces
 * it.
 */
import { createHash, randomUUID } from 'node:crypto';
import kafkajs, { type GroupDescription } from 'kafkajs';
import type { Metadata } from '../protocol/metadata.js';

const { MemberAssignment, MemberMetadata } = kafkajs.AssignerProtocol;

const CLIENT_ID = 'freshet';
const ALONE = 'freshet-alone-';
const SHARED = 'freshet-shared-';

export interface GroupOptions {
  group: string;
  /** Whether the model is kept in this process, and so would miss any records that another member read. */
  isAlone: boolean;
  /** The name of a trainer's pipeline. A consumer that only scores has none. */
  pipeline?: string;
}

/** Why this process may not join. */
export interface GroupConflict {
  cause: string;
  remedy: string;
  /** Whether the other member may be one that this process replaces. */
  mayBePredecessor: boolean;
}

const listTopics = (topics: string[]): string => [...new Set(topics)].sort().join(', ');

export class GroupProtocol {
  private readonly name: string;

  constructor(
    private readonly options: GroupOptions,
    private readonly topics: string[],
  ) {
    const shared = createHash('sha256').update(JSON.stringify([options.pipeline, listTopics(topics)]));
    this.name = options.isAlone ? ALONE + randomUUID() : SHARED + shared.digest('hex').slice(0, 32);
  }

  /** Returns the protocols that a JoinGroup request lists. */
  protocols(): { name: string; metadata: Buffer }[] {
    const metadata = MemberMetadata.encode({ version: 0, topics: this.topics, userData: Buffer.alloc(0) });
    return [{ name: this.name, metadata }];
  }

  /** Explains a refusal. A group that is rebalancing shows neither its protocol nor its members' topics. */
  conflictWith(description: GroupDescription | undefined): GroupConflict {
    const { group, isAlone, pipeline } = this.options;
    const { protocol = '', members = [] } = description ?? {};
    const hosts = [...new Set(members.map(({ clientHost }) => clientHost.replace(/^\//, '')))].slice(0, 3);
    const location = hosts.length > 0 ? ` from ${hosts.join(', ')}` : '';
    const inUse = `The consumer group ${group} is in use${location}`;
    const section = pipeline === undefined ? 'serving' : 'source';
    const ownGroup = `give each its own ${section}.kafka.group`;
    if (members.some(({ clientId }) => clientId !== CLIENT_ID))
      return {
        cause: `${inUse} by another kind of consumer.`,
        remedy: `Stop it, or ${ownGroup}.`,
        mayBePredecessor: false,
      };
    const others = members.map((member) => this.otherTopicsOf(member)).find(Boolean);
    if (others) {
      const cause = `${inUse} by a member that reads ${others}, and this one reads ${listTopics(this.topics)}, so some partitions would go unread.`;
      return { cause, remedy: `Stop the other, or ${ownGroup}.`, mayBePredecessor: true };
    }
    if (pipeline !== undefined && (isAlone || protocol.startsWith(ALONE))) {
      const cause = `${inUse} by another trainer. A model that is kept in its trainer needs the whole topic, and each would learn only a part.`;
      const remedy = `Stop the other, or give both the same shards.addresses to learn one model, or ${ownGroup} and state.dir to learn two.`;
      return { cause, remedy, mayBePredecessor: true };
    }
    const cause = `${inUse} by another pipeline, or for other topics, so each would miss the partitions that the other took.`;
    return { cause, remedy: `Stop the other, or ${ownGroup}.`, mayBePredecessor: true };
  }

  private otherTopicsOf({ memberMetadata }: GroupDescription['members'][number]): string | undefined {
    const topics = memberMetadata.length > 0 ? MemberMetadata.decode(memberMetadata)?.topics : undefined;
    return topics && listTopics(topics) !== listTopics(this.topics) ? listTopics(topics) : undefined;
  }
}

/** A partition without a leader is assigned too, so that its member can read it as soon as a leader returns. */
export function assignRoundRobin(
  memberIds: string[],
  topics: Metadata['topics'],
): { memberId: string; memberAssignment: Buffer }[] {
  const members = memberIds.toSorted();
  const assignments = members.map(() => new Map<string, number[]>());
  let turn = 0;
  for (const { topic, partitions } of topics) {
    for (const { partition } of partitions) {
      const assignment = assignments[turn++ % members.length];
      assignment.set(topic, [...(assignment.get(topic) ?? []), partition]);
    }
  }
  return members.map((memberId, index) => {
    const assignment = Object.fromEntries(assignments[index]);
    return {
      memberId,
      memberAssignment: MemberAssignment.encode({ version: 0, assignment, userData: Buffer.alloc(0) }),
    };
  });
}

export function decodeAssignment(memberAssignment: Buffer): Record<string, number[]> {
  return MemberAssignment.decode(memberAssignment)?.assignment ?? {};
}
