import { FreshetError, failure, messageOf } from '../../base/errors.js';
import { LoginRefused, loginRemedy } from '../auth/sasl.js';
import { TokenUnavailable } from '../auth/tokens.js';
import { deniedRight, missingRights } from '../rights/denials.js';
import type { KafkaConnection } from '../settings.js';
import { isTlsImplied } from './client.js';
import { isAuthorizationError } from './patches.js';

/** Returns the innermost cause, because kafkajs wraps errors in "number of retries exceeded". */
export function rootCause(error: unknown): Error & { type?: string; topic?: string; retriable?: boolean } {
  let cause = error as Error & { errors?: Error[] };
  while ((cause.cause ?? cause.errors?.[0]) instanceof Error) cause = (cause.cause ?? cause.errors?.[0]) as Error;
  return cause;
}

/** OpenSSL wraps its reason in addresses and file names. */
const reasonOf = (cause: Error): string => /routines:\w*:([^:\n]+)/.exec(cause.message)?.[1] ?? messageOf(cause);

/** kafkajs reports a connection that breaks during a login as a failed login. */
const BROKEN_CONNECTION = /closed connection|not connected|timed out|timeout$|ECONN|EPIPE|ENOTFOUND|EAI_AGAIN/i;

/** Throws if retrying cannot fix the error. The connection's `topic` is named if a right on a topic is missing. */
export function throwIfFatal(error: unknown, connection: KafkaConnection & { topic?: string[] }): void {
  const { brokers, sasl, topic = [] } = connection;
  const cause = rootCause(error);
  const text = `${cause.name} ${cause.type} ${cause.message}`;
  // kafkajs wraps an error that Freshet throws during a login.
  const freshetError = [error, cause].find((candidate) => candidate instanceof FreshetError);
  if (freshetError) throw freshetError;
  if (isAuthorizationError(cause)) throw missingRights([deniedRight(cause, topic)], connection, error);
  if (cause instanceof TokenUnavailable || (cause instanceof LoginRefused && !cause.isFinal)) return;
  if (cause.name !== 'KafkaJSProtocolError' && BROKEN_CONNECTION.test(cause.message)) return;
  const remedies: [RegExp, string][] = [
    [/SASL/, loginRemedy(sasl)],
    [/certificate|altnames|(PEM|DECODER) routines/i, 'Check source.kafka.tls: ca, cert, key and serverName'],
    [/INVALID_SESSION_TIMEOUT/, 'Set source.kafka.groupTimeout within the range that the broker allows'],
    [/INCONSISTENT_GROUP_PROTOCOL/, 'Another kind of consumer uses this group; give Freshet a group of its own'],
  ];
  const remedy = remedies.find(([pattern]) => pattern.test(text))?.[1];
  if (remedy) throw failure(`Kafka at ${brokers.join(', ')} refused: ${reasonOf(cause)}. ${remedy}.`, error);
}

export function describeUnreachable(error: unknown, connection: KafkaConnection): string {
  const { brokers } = connection;
  const cause = rootCause(error);
  if (cause instanceof TokenUnavailable) return `Kafka at ${brokers.join(', ')} needs a token, but ${cause.message}`;
  const hint = isTlsImplied(connection) ? '; this sasl mechanism turns TLS on, unless tls is false' : '';
  return `Kafka at ${brokers.join(', ')} is unreachable (${reasonOf(cause)}${hint})`;
}

/** Returns the caller's remedy, unless the cause of the outage is the token issuer. */
export function outageRemedy(error: unknown, defaultRemedy: string): string {
  const cause = rootCause(error);
  return cause instanceof TokenUnavailable ? cause.remedy : defaultRemedy;
}
