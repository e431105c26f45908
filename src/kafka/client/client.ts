import kafkajs, { type Kafka } from 'kafkajs';
import { isLoopback } from '../../base/access.js';
import type { Log } from '../../base/log.js';
import { readTlsOptions } from '../../base/secrets.js';
import { saslOptions } from '../auth/sasl.js';
import type { KafkaConnection } from '../settings.js';
import { adapt } from './adapt.js';
import { openSocket } from './socket.js';

/** Every field is set, because kafkajs picks other defaults under NODE_ENV=test. Longer waits are the callers' work. */
const RETRY = { retries: 3, initialRetryTime: 100, maxRetryTime: 1000, factor: 0.2, multiplier: 2 };

/** A wrong address should show at once, while a broker that was there is worth waiting for. */
export const FIRST_CONTACT_MS = 10_000;

/** Every mechanism but SCRAM sends what would let an eavesdropper log in, so it takes `tls: false` to send that bare. */
export function isTlsImplied({ brokers, tls, sasl }: KafkaConnection): boolean {
  const sendsSecret = sasl !== undefined && !sasl.mechanism.startsWith('scram');
  return tls === undefined && sendsSecret && !brokers.every(isLoopback);
}

/** `log` is told when a token cannot be renewed. */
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
    // Its errors reach us as exceptions, and are reported once, with their remedies.
    logLevel: kafkajs.logLevel.NOTHING,
  });
  return adapt(kafka);
}
