/*
 * Patches to kafkajs. Each one changes the objects of one client and never a prototype, because a program that embeds
 * Freshet may use the same copy of kafkajs.
 */
import type { Kafka } from 'kafkajs';
import { LoginRefused } from '../auth/sasl.js';

/** A broker refuses to re-authenticate a connection within a second of its last login. */
const MIN_SESSION_MS = 1200;
/** The fraction of a session's lifetime after which a connection re-authenticates. */
const RENEWAL_FRACTION = 0.75;

/* The parts of kafkajs's own objects that are used here. package.json pins the version that they were read from. */

interface KafkajsConnection {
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

interface KafkajsCluster {
  connectionPoolBuilder: { build(destination?: object): Promise<{ pool: KafkajsConnection[] }> };
}

/** A broker's error for a missing right. The broker names neither the request nor the group, so Freshet adds them. */
export interface AuthorizationError extends Error {
  type: string;
  apiName?: string;
  group?: string;
  topic?: string;
}

export const isAuthorizationError = (error: unknown): error is AuthorizationError =>
  String((error as AuthorizationError).type).endsWith('AUTHORIZATION_FAILED');

function privateKey(owner: object, name: string): symbol {
  return Object.getOwnPropertySymbols(owner).find(({ description }) => description?.endsWith(`:${name}`)) as symbol;
}

/** kafkajs re-arms a 1 ms timer for ever on each idle connection. With nothing pending there is nothing to check. */
function stopIdleTimer({ requestQueue: queue }: KafkajsConnection): void {
  const schedule = queue.scheduleCheckPendingRequests.bind(queue);
  queue.scheduleCheckPendingRequests = () => {
    if (queue.pending.length > 0) schedule();
  };
}

/** kafkajs keeps an empty buffer after each response, and would copy the next response to concatenate the two. */
function avoidCopies(connection: KafkajsConnection): void {
  const processData = connection.processData.bind(connection);
  connection.processData = (data) => {
    if (connection.bytesBuffered === 0) connection.chunks = [];
    processData(data);
  };
}

/**
 * kafkajs re-authenticates in the last ten seconds of a session. That leaves no time for an outage of the token
 * endpoint. In a shorter session it re-authenticates before every request, which the broker refuses.
 */
function renewSessions(connection: KafkajsConnection): void {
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
    connection.reauthenticationThreshold = Math.floor(lifetime - Math.max(MIN_SESSION_MS, RENEWAL_FRACTION * lifetime));
  };
}

function annotateAuthorizationErrors(connection: KafkajsConnection): void {
  const send = connection.send.bind(connection);
  connection.send = (exchange) =>
    send(exchange).catch((error: Error & { errors?: Error[] }) => {
      for (const denial of (error.errors ?? [error]).filter(isAuthorizationError))
        denial.apiName ??= exchange.request.apiName;
      throw error;
    });
}

function patchCluster(cluster: KafkajsCluster): void {
  const builder = cluster.connectionPoolBuilder;
  const { build } = builder;
  builder.build = async (destination) => {
    const connections = await build(destination);
    for (const connection of connections.pool) {
      stopIdleTimer(connection);
      avoidCopies(connection);
      renewSessions(connection);
      annotateAuthorizationErrors(connection);
    }
    return connections;
  };
}

/** Patches every connection that this client will open. */
export function patchClient(kafka: Kafka): Kafka {
  const key = privateKey(kafka, 'createCluster');
  const methods = kafka as unknown as Record<symbol, (options: object) => KafkajsCluster>;
  const create = methods[key];
  methods[key] = (options) => {
    const cluster = create(options);
    patchCluster(cluster);
    return cluster;
  };
  return kafka;
}

/** Creates kafkajs's internal Cluster, which it does not export. The caller declares the members that it uses. */
export function createCluster<Internals>(kafka: Kafka, options: object): Internals {
  const methods = kafka as unknown as Record<symbol, (options: object) => Internals>;
  return methods[privateKey(kafka, 'createCluster')](options);
}
