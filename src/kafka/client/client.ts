import kafkajs, { type Kafka } from 'kafkajs';
import { isLoopback } from '../../base/access.js';
import type { Log } from '../../base/log.js';
import { readTlsOptions } from '../../base/secrets.js';
import { saslOptions } from '../auth/sasl.js';
import type { KafkaConnection } from '../settings.js';
import { patchClient } from './patches.js';
import { openSocket } from './socket.js';

/** Every field is set, because kafkajs has other defaults under NODE_ENV=test. Callers retry longer outages. */
const RETRY = { retries: 3, initialRetryTime: 100, maxRetryTime: 1000, factor: 0.2, multiplier: 2 };

/** The timeout until a broker first responds. It is short, so that a wrong address is reported soon. */
export const FIRST_CONTACT_TIMEOUT_MS = 10_000;

/** Every mechanism except SCRAM sends a reusable secret, so TLS is on beyond loopback unless the user sets `tls: false`. */
export function isTlsImplied({ brokers, tls, sasl }: KafkaConnection): boolean {
  const sendsSecret = sasl !== undefined && !sasl.mechanism.startsWith('scram');
  return tls === undefined && sendsSecret && !brokers.every(isLoopback);
}

/** `log` receives a warning when a token cannot be renewed. */
export function createKafka(connection: KafkaConnection, log?: Log): Kafka {
  const { brokers, sasl } = connection;
  const tls = isTlsImplied(connection) ? {} : connection.tls || undefined;
  const kafka = new kafkajs.Kafka({
    clientId: 'freshet',
    brokers,
    ssl: readTlsOptions(tls, 'source.kafka'),
    sasl: sasl && saslOptions(sasl, log),
    connectionTimeout: 5000,
    authenticationTimeout: 10_000,
    requestTimeout: 30_000,
    retry: RETRY,
    socketFactory: openSocket,
    // kafkajs also throws its errors, and Freshet reports each one once, with a remedy.
    logLevel: kafkajs.logLevel.NOTHING,
  });
  return patchClient(kafka);
}
