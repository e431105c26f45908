import kafkajs, { type Kafka } from 'kafkajs';
import Connection from 'kafkajs/src/network/connection.js';
import RequestQueue from 'kafkajs/src/network/requestQueue/index.js';
import type { KafkaConnection } from '../../config/kafka.js';
import { failure, messageOf } from '../../errors.js';
import { readSecret, readSecurity } from '../secrets.js';
import { openSocket } from './socket.js';

// kafkajs 2.2.4 re-arms a 1 ms timer for ever on each idle connection. With nothing pending there is nothing to check.
const queue = RequestQueue.prototype;
const schedule = queue.scheduleCheckPendingRequests;
queue.scheduleCheckPendingRequests = function (this: RequestQueue): void {
  if (this.pending.length > 0) schedule.call(this);
};

// It keeps the empty rest of each answer, and would copy the next one to join the two.
const connection = Connection.prototype;
const { processData } = connection;
connection.processData = function (this: Connection, data: Buffer): void {
  if (this.bytesBuffered === 0) this.chunks = [];
  processData.call(this, data);
};

/** Every field is set, because kafkajs picks other defaults under NODE_ENV=test. Longer waits are the callers' work. */
export const RETRY = { retries: 3, initialRetryTime: 100, maxRetryTime: 1000, factor: 0.2, multiplier: 2 };

/** A wrong address should show at once, while a broker that was there is worth waiting for. */
export const FIRST_CONTACT_MS = 10_000;

export function createKafka({ brokers, tls, sasl }: KafkaConnection): Kafka {
  const pem = readSecurity(tls, undefined, 'source.kafka').tls;
  return new kafkajs.Kafka({
    clientId: 'freshet',
    brokers,
    ssl: pem && { ca: pem.ca, cert: pem.cert, key: pem.key, servername: pem.serverName },
    sasl:
      sasl && ({ ...sasl, password: readSecret(sasl.password, 'source.kafka.sasl.password') } as kafkajs.SASLOptions),
    connectionTimeout: 5000,
    authenticationTimeout: 10_000,
    requestTimeout: 30_000,
    retry: RETRY,
    socketFactory: openSocket,
    // Its errors reach us as exceptions, and are reported once, with their remedies.
    logLevel: kafkajs.logLevel.NOTHING,
  });
}

/** The innermost error, since kafkajs wraps them in "number of retries exceeded". */
export function rootCause(error: unknown): Error & { type?: string; topic?: string; retriable?: boolean } {
  let cause = error as Error & { errors?: Error[] };
  while ((cause.cause ?? cause.errors?.[0]) instanceof Error) cause = (cause.cause ?? cause.errors?.[0]) as Error;
  return cause;
}

/** OpenSSL wraps its reason in addresses and file names. */
const reasonOf = (cause: Error): string => /routines:\w*:([^:\n]+)/.exec(cause.message)?.[1] ?? messageOf(cause);

/** kafkajs reports a connection that breaks during a login as a failed login. */
const BROKEN_CONNECTION = /closed connection|not connected|timed out|timeout$|ECONN|EPIPE|ENOTFOUND|EAI_AGAIN/i;

/** Throws for the errors that no wait will cure. */
export function refuseHopeless(error: unknown, { brokers }: KafkaConnection): void {
  if ((error as Error).name === 'FreshetError') throw error;
  const cause = rootCause(error);
  if (cause.name !== 'KafkaJSProtocolError' && BROKEN_CONNECTION.test(cause.message)) return;
  const text = `${cause.name} ${cause.type} ${cause.message}`;
  const remedies: [RegExp, string][] = [
    [/SASL/, 'Check the mechanism, username and password under source.kafka.sasl'],
    [/AUTHORIZATION_FAILED/, 'Grant this user access to the topic and the group'],
    [/certificate|altnames|(PEM|DECODER) routines/i, 'Check source.kafka.tls: ca, cert, key and serverName'],
    [/INVALID_SESSION_TIMEOUT/, 'Set source.kafka.groupTimeout within the range that the broker allows'],
    [/INCONSISTENT_GROUP_PROTOCOL/, 'Another kind of consumer uses this group; give Freshet a group of its own'],
  ];
  const remedy = remedies.find(([pattern]) => pattern.test(text))?.[1];
  if (remedy) throw failure(`Kafka at ${brokers.join(', ')} refused: ${reasonOf(cause)}. ${remedy}.`, error);
}

export function unreachable(error: unknown, { brokers }: KafkaConnection): string {
  return `Kafka at ${brokers.join(', ')} is unreachable (${reasonOf(rootCause(error))})`;
}
