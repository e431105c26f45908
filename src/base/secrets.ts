import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { messageOf, usageError } from './errors.js';
import type { Secret, TlsConfig } from './settings/values.js';

/** Reads a file that a setting names. */
export function readSetting(path: string, setting: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    throw usageError(`${setting}: cannot read ${path}: ${messageOf(error)}. Check the path.`);
  }
}

export function readSecret(secret: Secret, setting: string): string {
  const text = typeof secret === 'string' ? secret : readSetting(secret.file, setting).replace(/\r?\n$/, '');
  if (text === '') throw usageError(`${setting} is empty. Give it a value, or leave it out.`);
  return text;
}

export function readSecurity(tls: TlsConfig | undefined, token: Secret | undefined, setting: string): Security {
  const pem = (name: 'ca' | 'cert' | 'key'): string | undefined =>
    tls?.[name] && readSetting(tls[name], `${setting}.tls.${name}`);
  const security: Security = {
    tls: tls && { ca: pem('ca'), cert: pem('cert'), key: pem('key'), serverName: tls.serverName },
    token: token && readSecret(token, `${setting}.token`),
  };
  if (security.token && !/^[!-~]+$/.test(security.token))
    throw usageError(`${setting}.token may hold only printable ASCII, without spaces.`);
  return security;
}

/** Returns the server name (SNI) for a host, or '' for none. RFC 6066 allows neither an IP address nor a final dot. */
export function serverNameOf(host: string): string {
  return isIP(host) ? '' : host.replace(/\.$/, '');
}

export type TlsOptions = Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'servername' | 'checkServerIdentity'>;

/** Converts a client's TLS settings to Node's options. Without `serverName`, each connection uses its host's name. */
export function readTlsOptions(tls: TlsConfig | undefined, setting: string): TlsOptions | undefined {
  const pem = readSecurity(tls, undefined, setting).tls;
  if (!pem) return undefined;
  const { ca, cert, key, serverName } = pem;
  const options: TlsOptions = { ca, cert, key };
  if (serverName) {
    options.servername = serverNameOf(serverName);
    // An IP address is not sent as SNI, but the certificate must still name it. Most runs need no TLS, so it loads
    // here.
    options.checkServerIdentity = (_host, certificate) =>
      process.getBuiltinModule('node:tls').checkServerIdentity(serverName, certificate);
  }
  return options;
}

/** PEM text and a token, read from wherever the settings point. */
export interface Security {
  tls?: { ca?: string; cert?: string; key?: string; serverName?: string };
  token?: string;
}
