import { type FreshetError, failure } from '../../base/errors.js';
import type { Denial } from '../client/adapt.js';
import type { KafkaConnection } from '../settings.js';

/** An operation on a resource, in the words of Kafka's ACLs. */
export interface Right {
  operation: 'Describe' | 'Read' | 'Write' | 'Create';
  resource: 'topic' | 'group';
  name: string;
}

/** By request, what it needs on its topics or its group. Any other request that Freshet sends needs Describe. */
const OPERATIONS: Record<string, Right['operation'] | undefined> = {
  Fetch: 'Read',
  JoinGroup: 'Read',
  SyncGroup: 'Read',
  Heartbeat: 'Read',
  LeaveGroup: 'Read',
  OffsetCommit: 'Read',
  Produce: 'Write',
  CreateTopics: 'Create',
};

const IAM_ACTIONS: Record<string, string> = {
  'Describe topic': 'DescribeTopic',
  'Read topic': 'ReadData',
  'Write topic': 'WriteData',
  'Create topic': 'CreateTopic',
  'Describe group': 'DescribeGroup',
  'Read group': 'AlterGroup',
};

/** The right that a broker missed. `topics` are those that the caller uses, for an error that names none. */
export function rightDenied({ type, apiName = '', group, topic }: Denial, topics: string[]): Right {
  const operation = OPERATIONS[apiName] ?? 'Describe';
  if (type === 'GROUP_AUTHORIZATION_FAILED') return { operation, resource: 'group', name: group ?? 'of this pipeline' };
  return { operation, resource: 'topic', name: topic ?? topics.join(' or ') };
}

function remedyFor(rights: Right[], { sasl }: KafkaConnection): string {
  const lacks = (operation: Right['operation']): boolean => rights.some((right) => right.operation === operation);
  const otherwise = lacks('Create') ? '; in place of Create, you can create the topic yourself' : '';
  if (sasl?.mechanism === 'aws-msk-iam') {
    const actions = rights.map(({ operation, resource }) => `kafka-cluster:${IAM_ACTIONS[`${operation} ${resource}`]}`);
    const listed = [...new Set(actions)].join(', ');
    return `Allow ${listed} in its IAM policy, with DescribeTopic or DescribeGroup on each resource${otherwise}`;
  }
  if (lacks('Describe')) return 'Add an ACL that allows Read, or Write if Freshet writes there; both include Describe';
  return `Add ${rights.length > 1 ? 'ACLs that allow them' : 'an ACL that allows it'}${otherwise}`;
}

function whoIs({ sasl }: KafkaConnection): string {
  if (!sasl) return 'this client';
  if (sasl.mechanism === 'aws-msk-iam') return 'this AWS identity';
  return sasl.mechanism === 'oauthbearer' ? `the client ${sasl.clientId}` : `the user ${sasl.username}`;
}

export function missingRights(rights: Right[], connection: KafkaConnection, cause?: unknown): FreshetError {
  const listed = rights.map(({ operation, resource, name }) => `${operation} on the ${resource} ${name}`).join(', ');
  const problem = `Kafka at ${connection.brokers.join(', ')} refused: ${whoIs(connection)} lacks ${listed}`;
  return failure(`${problem}. ${remedyFor(rights, connection)}.`, cause);
}
