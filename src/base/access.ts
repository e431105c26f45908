import { createHash, timingSafeEqual, X509Certificate } from 'node:crypto';
import { BlockList, isIP } from 'node:net';
import { createSecureContext } from 'node:tls';
import { splitAddress } from './address.js';
import { messageOf, usageError } from './errors.js';
import type { Security } from './secrets.js';

/* The access rules that every listener follows: shards, peers and prediction servers. */

export function isLoopback(address: string): boolean {
  const host = splitAddress(address)?.host ?? '';
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  return host === 'localhost' || (isIP(host) !== 0 && loopback.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4'));
}

/**
 * Whether anyone who can reach an address could use it. Beyond loopback, only a token or client certificates keep
 * callers out. TLS alone authenticates the listener, and not its callers.
 */
export function isOpenToAll(address: string, { tls, token }: Security): boolean {
  return !isLoopback(address) && !token && !tls?.ca;
}

const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

/** Compares in constant time, so that timing does not reveal how much of a guess is right. */
export const isSameSecret = (given: string, secret: string): boolean => timingSafeEqual(digest(given), digest(secret));

export function checkServerTls({ ca, cert, key }: NonNullable<Security['tls']>): void {
  try {
    createSecureContext({ cert, key });
    if (ca) new X509Certificate(ca);
  } catch (error) {
    throw usageError(
      `The TLS files cannot be used: ${messageOf(error)}. Give PEM files, and the certificate's own key.`,
    );
  }
}
