import { createHash, timingSafeEqual, X509Certificate } from 'node:crypto';
import { BlockList, isIP } from 'node:net';
import { createSecureContext } from 'node:tls';
import { splitAddress } from './address.js';
import { messageOf, usageError } from './errors.js';
import type { Security } from './secrets.js';

/* Who may call a listener. Shards, peers and prediction servers follow the same rules. */

export function isLoopback(address: string): boolean {
  const host = splitAddress(address)?.host ?? '';
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  return host === 'localhost' || (isIP(host) !== 0 && loopback.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4'));
}

/**
 * Whether anyone who can reach an address could use it. Beyond loopback, only a token or client certificates keep callers
 * out. TLS alone proves who the listener is, and nothing about them.
 */
export function isOpenToAll(address: string, { tls, token }: Security): boolean {
  return !isLoopback(address) && !token && !tls?.ca;
}

const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

/** Takes the same time however much of the secret is right. */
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
