import { readFileSync } from 'node:fs';
import type { Secret, TlsConfig } from '../config/values.js';
import { messageOf, usageError } from '../errors.js';
import type { Security } from '../rpc/link.js';

/** Reads a file that a setting names. */
export function readSetting(path: string, setting: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    throw usageError(`${setting}: cannot read ${path}: ${messageOf(error)}. Check the path.`, error);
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
