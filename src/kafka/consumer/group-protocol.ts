/*
 * Who may share a consumer group. A coordinator refuses a member that has no protocol in common with the others, and does
 * so before any rebalance. So a protocol's name says what its members must agree on, and Kafka itself keeps others out.
 */
import { createHash, randomUUID } from 'node:crypto';
import kafkajs, { type GroupDescription } from 'kafkajs';
import type { Metadata } from '../protocol/metadata.js';

const { MemberAssignment, MemberMetadata } = kafkajs.AssignerProtocol;

const CLIENT_ID = 'freshet';
const ALONE = 'freshet-alone-';
const SHARED = 'freshet-shared-';

export interface GroupTerms {
  group: string;
  /** Whether its model is in this process, so that whatever another member read would be missing from it. */
  isAlone: boolean;
  /** The pipeline that a trainer learns. A reader that only scores has none. */
  pipeline?: string;
}

/** Why this process may not join. */
export interface Conflict {
  cause: string;
  remedy: string;
  /** Whether the other member may be one that this process replaces. */
  mayPass: boolean;
}

const spelt = (topics: string[]): string => [...new Set(topics)].sort().join(', ');

export class GroupProtocol {
  private readonly names: string[];

  constructor(
    private readonly terms: GroupTerms,
    private readonly topics: string[],
  ) {
    const shared = createHash('sha256').update(JSON.stringify([terms.pipeline, spelt(topics)]));
    this.names = [terms.isAlone ? ALONE + randomUUID() : SHARED + shared.digest('hex').slice(0, 32)];
  }

  /** What a request to join lists. */
  offers(): { name: string; metadata: Buffer }[] {
    const metadata = MemberMetadata.encode({ version: 0, topics: this.topics, userData: Buffer.alloc(0) });
    return this.names.map((name) => ({ name, metadata }));
  }

  /** A group that is rebalancing shows neither its protocol nor its members' topics. */
  conflictWith(description: GroupDescription | undefined): Conflict {
    const { group, isAlone, pipeline } = this.terms;
    const { protocol = '', members = [] } = description ?? {};
    const hosts = [...new Set(members.map(({ clientHost }) => clientHost.replace(/^\//, '')))].slice(0, 3);
    const inUse = `The consumer group ${group} is in use${hosts.length > 0 ? ` from ${hosts.join(', ')}` : ''}`;
    const ownGroup = `give each its own ${pipeline === undefined ? 'serving' : 'source'}.kafka.group`;
    if (members.some(({ clientId }) => clientId !== CLIENT_ID))
      return { cause: `${inUse} by another kind of consumer.`, remedy: `Stop it, or ${ownGroup}.`, mayPass: false };
    const others = members.map((member) => this.otherTopicsOf(member)).find(Boolean);
    if (others) {
      const cause = `${inUse} by a member that reads ${others}, and this one reads ${spelt(this.topics)}, so some partitions would go unread.`;
      return { cause, remedy: `Stop the other, or ${ownGroup}.`, mayPass: true };
    }
    if (pipeline !== undefined && (isAlone || protocol.startsWith(ALONE))) {
      const cause = `${inUse} by another trainer. A model that is kept in its trainer needs the whole topic, and each would learn only a part.`;
      const remedy = `Stop the other, or give both the same shards.addresses to learn one model, or ${ownGroup} and state.dir to learn two.`;
      return { cause, remedy, mayPass: true };
    }
    const cause = `${inUse} by another pipeline, or for other topics, so each would miss the partitions that the other took.`;
    return { cause, remedy: `Stop the other, or ${ownGroup}.`, mayPass: true };
  }

  private otherTopicsOf({ memberMetadata }: GroupDescription['members'][number]): string | undefined {
    const topics = memberMetadata.length > 0 ? MemberMetadata.decode(memberMetadata)?.topics : undefined;
    return topics && spelt(topics) !== spelt(this.topics) ? spelt(topics) : undefined;
  }
}

/** Deals the partitions out in turn. One without a leader gets a member too, which reads it once it is back. */
export function assignInTurn(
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
  return members.map((memberId, at) => {
    const assignment = Object.fromEntries(assignments[at]);
    return {
      memberId,
      memberAssignment: MemberAssignment.encode({ version: 0, assignment, userData: Buffer.alloc(0) }),
    };
  });
}

export function partitionsIn(memberAssignment: Buffer): Record<string, number[]> {
  return MemberAssignment.decode(memberAssignment)?.assignment ?? {};
}
