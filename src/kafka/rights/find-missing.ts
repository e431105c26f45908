/*
 * Checks the user's rights at start-up. Otherwise a missing right would show only at its first use, which for dead
 * letters can be days later. The check reads no records, and writes, creates and joins nothing.
 */
import Decoder from 'kafkajs/src/protocol/decoder.js';
import Encoder from 'kafkajs/src/protocol/encoder.js';
import type { Log } from '../../base/log.js';
import { within } from '../../base/waiting.js';
import { FIRST_CONTACT_TIMEOUT_MS } from '../client/client.js';
import { Connections, type KafkaBroker } from '../client/connections.js';
import { rootCause } from '../client/errors.js';
import { isAuthorizationError } from '../client/patches.js';
import { protocolError } from '../protocol/exchange.js';
import type { KafkaConnection } from '../settings.js';
import { type AclRight, missingRights } from './denials.js';
import type { RequiredRight } from './required-rights.js';

/** The first versions that report authorized operations (KIP-430). Both came with Kafka 2.3. */
const METADATA = { apiName: 'Metadata', apiKey: 3, apiVersion: 8 };
const DESCRIBE_GROUPS = { apiName: 'DescribeGroups', apiKey: 15, apiVersion: 3 };
const OPERATION_BITS = { Read: 1 << 3, Write: 1 << 4, Describe: 1 << 8 };
const UNKNOWN_TOPIC = 3;

interface AuthorizedOperations {
  errorCode: number;
  operations: number;
}

function decodeTopic(payload: Buffer): AuthorizedOperations {
  const decoder = new Decoder(payload);
  decoder.readInt32(); // The throttle time.
  decoder.readArray(() => [decoder.readInt32(), decoder.readString(), decoder.readInt32(), decoder.readString()]);
  decoder.readString(); // The cluster id.
  decoder.offset += 8; // The controller, and the number of topics.
  // The response ends with the authorised operations on the topic, and then on the cluster.
  return { errorCode: decoder.readInt16(), operations: payload.readInt32BE(payload.length - 8) };
}

/** The error code follows the throttle time and the group count. The authorised operations come last. */
function decodeGroup(payload: Buffer): AuthorizedOperations {
  return { errorCode: payload.readInt16BE(8), operations: payload.readInt32BE(payload.length - 4) };
}

/** Sends a request about one resource. The body is a list with one name, followed by flags. */
async function describeResource(
  broker: KafkaBroker,
  api: typeof METADATA,
  name: string,
  flags: number[],
  decode: (payload: Buffer) => AuthorizedOperations,
): Promise<AuthorizedOperations> {
  if ((broker.versions[api.apiKey]?.maxVersion ?? 0) < api.apiVersion) return { errorCode: 0, operations: 0 };
  const encode = (): Encoder => new Encoder().writeInt32(1).writeString(name).writeBuffer(Buffer.from(flags));
  const described = await broker.connectionPool.send({
    request: { ...api, encode },
    response: { decode, parse: (response) => response },
  });
  if (described.errorCode !== 0 && described.errorCode !== UNKNOWN_TOPIC) throw protocolError(described.errorCode);
  return described;
}

/** Any user who gets a response has Describe, so a response without that bit does not report operations at all. */
function isMissing({ operation }: RequiredRight, { operations }: AuthorizedOperations): boolean {
  return (operations & OPERATION_BITS.Describe) !== 0 && (operations & OPERATION_BITS[operation]) === 0;
}

/** Other failures are ignored here, because the first real use of the right retries and reports them. */
const isDenied = (error: unknown): boolean => isAuthorizationError(rootCause(error));

async function missingOnGroup(connections: Connections, need: RequiredRight): Promise<AclRight[]> {
  // The flag requests the authorised operations.
  const described = await connections.callCoordinator(need.name, (broker) =>
    describeResource(broker, DESCRIBE_GROUPS, need.name, [1], decodeGroup),
  );
  return isMissing(need, described) ? [need] : [];
}

async function missingOnTopic(connections: Connections, need: RequiredRight): Promise<AclRight[]> {
  // The flags mean: do not create the topic, omit the cluster's operations, and include the topic's operations.
  const described = await connections.callAny((broker) =>
    describeResource(broker, METADATA, need.name, [0, 0, 1], decodeTopic),
  );
  const missing: AclRight[] = isMissing(need, described) ? [need] : [];
  if (need.operation === 'Write' && described.errorCode === UNKNOWN_TOPIC) {
    // Create may be granted on the topic or on the cluster. A dry run covers both.
    const request = { topics: [{ topic: need.name }], validateOnly: true };
    const dryRun = connections.callAny((broker) => broker.createTopics(request));
    if (await dryRun.then(() => false, isDenied)) missing.push({ ...need, operation: 'Create' });
  }
  return missing;
}

async function missingForLogin(login: KafkaConnection, needs: RequiredRight[], log: Log): Promise<AclRight[]> {
  const connections = new Connections(login, log);
  const check = async (need: RequiredRight): Promise<AclRight[]> => {
    const found = need.resource === 'group' ? missingOnGroup(connections, need) : missingOnTopic(connections, need);
    const missing = await within(FIRST_CONTACT_TIMEOUT_MS, found).catch((error: unknown) =>
      isDenied(error) ? [need] : [],
    );
    return missing ?? [];
  };
  const missing = await Promise.all(needs.map(check));
  connections.close();
  return missing.flat();
}

const isSameLogin = (a: KafkaConnection, b: KafkaConnection): boolean =>
  a.brokers === b.brokers && a.tls === b.tls && a.sasl === b.sasl;

/** Returns one message for each login that is missing rights. */
export async function findMissingRights(needs: RequiredRight[], log: Log): Promise<string[]> {
  const logins = needs
    .map(({ connection }) => connection)
    .filter((connection, index, all) => all.findIndex((other) => isSameLogin(connection, other)) === index);
  const problems = await Promise.all(
    logins.map(async (login) => {
      const loginNeeds = needs.filter(({ connection }) => isSameLogin(connection, login));
      const missing = await missingForLogin(login, loginNeeds, log);
      return missing.length > 0 ? [missingRights(missing, login).message] : [];
    }),
  );
  return problems.flat();
}
