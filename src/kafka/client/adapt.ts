/*
 * Corrections to kafkajs. Each is made on the objects of one client and never on a prototype, since a program that
 * hosts the library may use the same copy of kafkajs.
 */
import type { Kafka } from 'kafkajs';
import { LoginRefused } from '../auth/sasl.js';

/** A broker refuses a login that comes within a second of the last on that connection. */
const LEAST_SESSION_MS = 1200;
/** The share of a session after which a connection logs in again. */
const SESSION_SHARE = 0.75;

/* The parts of kafkajs's own objects that are used here. package.json pins the version that they were read from. */

interface Connection {
  requestQueue: { pending: unknown[]; scheduleCheckPendingRequests(): void };
  chunks: Buffer[];
  bytesBuffered: number;
  authenticatedAt: unknown;
  sessionLifetime: { toString(): string };
  reauthenticationThreshold: number;
  processData(data: Buffer): void;
  send(exchange: { request: { apiName: string } }): Promise<unknown>;
  disconnect(): Promise<unknown>;
}

interface Cluster {
  connectionPoolBuilder: { build(destination?: object): Promise<{ pool: Connection[] }> };
}

/** A broker's error for a missing right. It names neither the request nor the group, so they are added to it. */
export interface Denial extends Error {
  type: string;
  apiName?: string;
  group?: string;
  topic?: string;
}

export const isDenial = (error: unknown): error is Denial =>
  String((error as Denial).type).endsWith('AUTHORIZATION_FAILED');

function privateKey(owner: object, name: string): symbol {
  return Object.getOwnPropertySymbols(owner).find(({ description }) => description?.endsWith(`:${name}`)) as symbol;
}

/** kafkajs re-arms a 1 ms timer for ever on each idle connection. With nothing pending there is nothing to check. */
function restWhenIdle({ requestQueue: queue }: Connection): void {
  const schedule = queue.scheduleCheckPendingRequests.bind(queue);
  queue.scheduleCheckPendingRequests = () => {
    if (queue.pending.length > 0) schedule();
  };
}

/** kafkajs keeps the empty rest of each answer, and would copy the next one to join the two. */
function avoidCopies(connection: Connection): void {
  const processData = connection.processData.bind(connection);
  connection.processData = (data) => {
    if (connection.bytesBuffered === 0) connection.chunks = [];
    processData(data);
  };
}

/**
 * kafkajs logs in again in the last ten seconds of a session. That leaves no time to ride out an outage of a token
 * endpoint, and in a shorter session it means before every request, which the broker refuses.
 */
function renewSessions(connection: Connection): void {
  const key = privateKey(connection, 'authenticate');
  const methods = connection as unknown as Record<symbol, () => Promise<void>>;
  const authenticate = methods[key];
  methods[key] = async () => {
    const isRenewal = connection.authenticatedAt !== null;
    try {
      await authenticate();
    } catch (error) {
      // kafkajs would leave the connection open in the middle of a login, where the broker takes no other request.
      await connection.disconnect();
      // A broker refuses a renewal under another principal, which it accepts on a new connection.
      throw isRenewal && error instanceof LoginRefused ? new LoginRefused(error.message, false) : error;
    }
    const lifetime = Number(connection.sessionLifetime.toString());
    connection.reauthenticationThreshold = Math.floor(lifetime - Math.max(LEAST_SESSION_MS, SESSION_SHARE * lifetime));
  };
}

function nameDenials(connection: Connection): void {
  const send = connection.send.bind(connection);
  connection.send = (exchange) =>
    send(exchange).catch((error: Error & { errors?: Error[] }) => {
      for (const denial of (error.errors ?? [error]).filter(isDenial)) denial.apiName ??= exchange.request.apiName;
      throw error;
    });
}

function adaptCluster(cluster: Cluster): void {
  const builder = cluster.connectionPoolBuilder;
  const { build } = builder;
  builder.build = async (destination) => {
    const connections = await build(destination);
    for (const connection of connections.pool) {
      restWhenIdle(connection);
      avoidCopies(connection);
      renewSessions(connection);
      nameDenials(connection);
    }
    return connections;
  };
}

/** Corrects every connection that this client will make. */
export function adapt(kafka: Kafka): Kafka {
  const key = privateKey(kafka, 'createCluster');
  const methods = kafka as unknown as Record<symbol, (options: object) => Cluster>;
  const create = methods[key];
  methods[key] = (options) => {
    const cluster = create(options);
    adaptCluster(cluster);
    return cluster;
  };
  return kafka;
}

/** kafkajs's own Cluster, which it does not export. The caller declares the parts that it uses. */
export function createCluster<Parts>(kafka: Kafka, options: object): Parts {
  const methods = kafka as unknown as Record<symbol, (options: object) => Parts>;
  return methods[privateKey(kafka, 'createCluster')](options);
}
