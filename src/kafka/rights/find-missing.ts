/*
 * Asks the brokers at the start what this user may do. Otherwise a missing right would show only at its first use, which
 * for dead letters can be days later. Nothing is read, written, created or joined.
 */
import Decoder from 'kafkajs/src/protocol/decoder.js';
import Encoder from 'kafkajs/src/protocol/encoder.js';
import type { Log } from '../../base/log.js';
import { within } from '../../base/waiting.js';
import { isDenial } from '../client/adapt.js';
import { FIRST_CONTACT_MS } from '../client/client.js';
import { Connections, type KafkaBroker } from '../client/connections.js';
import { rootCause } from '../client/errors.js';
import { protocolError } from '../protocol/exchange.js';
import type { KafkaConnection } from '../settings.js';
import { missingRights, type Right } from './denials.js';
import type { Need } from './needs.js';

/** The first versions that report authorized operations (KIP-430). Both came with Kafka 2.3. */
const METADATA = { apiName: 'Metadata', apiKey: 3, apiVersion: 8 };
const DESCRIBE_GROUPS = { apiName: 'DescribeGroups', apiKey: 15, apiVersion: 3 };
const OPERATION_BITS = { Read: 1 << 3, Write: 1 << 4, Describe: 1 << 8 };
const UNKNOWN_TOPIC = 3;

interface Described {
  errorCode: number;
  operations: number;
}

function decodeTopic(payload: Buffer): Described {
  const decoder = new Decoder(payload);
  decoder.readInt32(); // The throttle time.
  decoder.readArray(() => [decoder.readInt32(), decoder.readString(), decoder.readInt32(), decoder.readString()]);
  decoder.readString(); // The cluster id.
  decoder.offset += 8; // The controller, and the number of topics.
  // The answer ends with the operations on its one topic, and then those on the cluster.
  return { errorCode: decoder.readInt16(), operations: payload.readInt32BE(payload.length - 8) };
}

/** The error follows the throttle time and the number of groups, and the operations come last. */
function decodeGroup(payload: Buffer): Described {
  return { errorCode: payload.readInt16BE(8), operations: payload.readInt32BE(payload.length - 4) };
}

/** Sends a request about one resource: a list of one name, and then flags. */
async function describe(
  broker: KafkaBroker,
  api: typeof METADATA,
  name: string,
  flags: number[],
  decode: (payload: Buffer) => Described,
): Promise<Described> {
  if ((broker.versions[api.apiKey]?.maxVersion ?? 0) < api.apiVersion) return { errorCode: 0, operations: 0 };
  const encode = (): Encoder => new Encoder().writeInt32(1).writeString(name).writeBuffer(Buffer.from(flags));
  const described = await broker.connectionPool.send({
    request: { ...api, encode },
    response: { decode, parse: (answer) => answer },
  });
  if (described.errorCode !== 0 && described.errorCode !== UNKNOWN_TOPIC) throw protocolError(described.errorCode);
  return described;
}

/** Whoever gets an answer may Describe. So a broker that leaves that out does not report operations at all. */
function isWithheld({ operation }: Need, { operations }: Described): boolean {
  return (operations & OPERATION_BITS.Describe) !== 0 && (operations & OPERATION_BITS[operation]) === 0;
}

/** False for any other failure. That is left to the right's real use, which waits out an outage and reports it. */
const isDenied = (error: unknown): boolean => isDenial(rootCause(error));

async function missingOnGroup(connections: Connections, need: Need): Promise<Right[]> {
  // The flag asks for the operations.
  const described = await connections.callCoordinator(need.name, (broker) =>
    describe(broker, DESCRIBE_GROUPS, need.name, [1], decodeGroup),
  );
  return isWithheld(need, described) ? [need] : [];
}

async function missingOnTopic(connections: Connections, need: Need): Promise<Right[]> {
  // The flags: do not create it, leave out the operations on the cluster, and give those on the topic.
  const described = await connections.callAny((broker) =>
    describe(broker, METADATA, need.name, [0, 0, 1], decodeTopic),
  );
  const missing: Right[] = isWithheld(need, described) ? [need] : [];
  if (need.operation === 'Write' && described.errorCode === UNKNOWN_TOPIC) {
    // A right on the cluster would do as well, so the broker is asked for a dry run.
    const request = { topics: [{ topic: need.name }], validateOnly: true };
    const dryRun = connections.callAny((broker) => broker.createTopics(request));
    if (await dryRun.then(() => false, isDenied)) missing.push({ ...need, operation: 'Create' });
  }
  return missing;
}

async function missingOf(login: KafkaConnection, needs: Need[], log: Log): Promise<Right[]> {
  const connections = new Connections(login, log);
  const ask = async (need: Need): Promise<Right[]> => {
    const found = need.resource === 'group' ? missingOnGroup(connections, need) : missingOnTopic(connections, need);
    const missing = await within(FIRST_CONTACT_MS, found).catch((error: unknown) => (isDenied(error) ? [need] : []));
    return missing ?? [];
  };
  const missing = await Promise.all(needs.map(ask));
  connections.close();
  return missing.flat();
}

const isSameLogin = (a: KafkaConnection, b: KafkaConnection): boolean =>
  a.brokers === b.brokers && a.tls === b.tls && a.sasl === b.sasl;

/** A message for each login that lacks rights. */
export async function findMissingRights(needs: Need[], log: Log): Promise<string[]> {
  const logins = needs
    .map(({ connection }) => connection)
    .filter((connection, index, all) => all.findIndex((other) => isSameLogin(connection, other)) === index);
  const problems = await Promise.all(
    logins.map(async (login) => {
      const own = needs.filter(({ connection }) => isSameLogin(connection, login));
      const missing = await missingOf(login, own, log);
      return missing.length > 0 ? [missingRights(missing, login).message] : [];
    }),
  );
  return problems.flat();
}
