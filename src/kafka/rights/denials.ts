import { type FreshetError, failure } from '../../base/errors.js';
import type { AuthorizationError } from '../client/patches.js';
import type { KafkaConnection } from '../settings.js';

/** An operation on a resource, in the words of Kafka's ACLs. */
export interface AclRight {
  operation: 'Describe' | 'Read' | 'Write' | 'Create';
  resource: 'topic' | 'group';
  name: string;
}

/** The operation that each request needs on its topics or its group. Freshet's other requests need Describe. */
const OPERATIONS: Record<string, AclRight['operation'] | undefined> = {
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

/** Returns the right behind an authorisation error. If the error names no topic, the caller's `topics` are named. */
export function deniedRight({ type, apiName = '', group, topic }: AuthorizationError, topics: string[]): AclRight {
  const operation = OPERATIONS[apiName] ?? 'Describe';
  if (type === 'GROUP_AUTHORIZATION_FAILED') return { operation, resource: 'group', name: group ?? 'of this pipeline' };
  return { operation, resource: 'topic', name: topic ?? topics.join(' or ') };
}

function remedyFor(rights: AclRight[], { sasl }: KafkaConnection): string {
  const lacks = (operation: AclRight['operation']): boolean => rights.some((right) => right.operation === operation);
  const alternative = lacks('Create') ? '; in place of Create, you can create the topic yourself' : '';
  if (sasl?.mechanism === 'aws-msk-iam') {
    const actions = rights.map(({ operation, resource }) => IAM_ACTIONS[`${operation} ${resource}`]);
    const listed = [...new Set(actions)].map((action) => `kafka-cluster:${action}`).join(', ');
    return `Allow ${listed} in its IAM policy, with DescribeTopic or DescribeGroup on each resource${alternative}`;
  }
  if (lacks('Describe')) return 'Add an ACL that allows Read, or Write if Freshet writes there; both include Describe';
  const acls = rights.length > 1 ? 'ACLs that allow them' : 'an ACL that allows it';
  return `Add ${acls}${alternative}`;
}

function describePrincipal({ sasl }: KafkaConnection): string {
  if (!sasl) return 'this client';
  if (sasl.mechanism === 'aws-msk-iam') return 'this AWS identity';
  return sasl.mechanism === 'oauthbearer' ? `the client ${sasl.clientId}` : `the user ${sasl.username}`;
}

export function missingRights(rights: AclRight[], connection: KafkaConnection, cause?: unknown): FreshetError {
  const listed = rights.map(({ operation, resource, name }) => `${operation} on the ${resource} ${name}`).join(', ');
  const problem = `Kafka at ${connection.brokers.join(', ')} refused: ${describePrincipal(connection)} lacks ${listed}`;
  return failure(`${problem}. ${remedyFor(rights, connection)}.`, cause);
}
