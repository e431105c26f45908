import type { AuthenticationProviderArgs, KafkaConfig as KafkajsConfig, SASLOptions } from 'kafkajs';
import type { Log } from '../../base/log.js';
import { readSecret } from '../../base/secrets.js';
import type { MskLogin, OAuthLogin, Sasl } from '../settings.js';
import { mskTokens } from './msk.js';
import { oauthTokens } from './oauth.js';
import type { TokenCache } from './tokens.js';

const SETTING = 'source.kafka.sasl';
const SIZE_BYTES = 4;
const SEPARATOR = '\x01';
const MAX_REASON_LENGTH = 200;

/** All connections that are made from the same settings share a token. */
const caches = new WeakMap<Sasl, TokenCache>();

function tokensFor(login: OAuthLogin | MskLogin): TokenCache {
  const tokens =
    caches.get(login) ?? (login.mechanism === 'oauthbearer' ? oauthTokens(login, SETTING) : mskTokens(login, SETTING));
  caches.set(login, tokens);
  return tokens;
}

/** A broker has refused a login. If `isFinal` is false, a login on a new connection may yet succeed. */
export class LoginRefused extends Error {
  override name = 'LoginRefused';

  constructor(
    reason: string,
    readonly isFinal: boolean,
  ) {
    super(reason);
  }
}

/** Builds the initial client response of RFC 7628, prefixed with its size. */
function initialResponse(token: string, extensions: Record<string, string>): Buffer {
  const pairs = Object.entries(extensions).map(([name, value]) => `${name}=${value}`);
  const message = Buffer.from(['n,,', `auth=Bearer ${token}`, ...pairs, '', ''].join(SEPARATOR));
  const size = Buffer.alloc(SIZE_BYTES);
  size.writeUInt32BE(message.length);
  return Buffer.concat([size, message]);
}

/** Returns the broker's reason if it refuses the token. kafkajs's own OAUTHBEARER mistakes a refusal for success. */
async function sendToken(
  message: Buffer,
  exchange: AuthenticationProviderArgs['saslAuthenticate'],
): Promise<string | undefined> {
  try {
    // A broker refuses a token with a challenge that gives the reason, and accepts it with an empty one.
    const challenge = await exchange({
      request: { encode: () => message },
      response: { decode: (bytes) => bytes, parse: (bytes) => bytes.toString('utf8', SIZE_BYTES) },
    });
    return challenge || undefined;
  } catch (error) {
    const { type, message: reason } = error as Error & { type?: string };
    if (type === 'SASL_AUTHENTICATION_FAILED') return reason;
    throw error;
  }
}

async function logInWithToken(
  login: OAuthLogin | MskLogin,
  { saslAuthenticate }: AuthenticationProviderArgs,
  log: Log | undefined,
): Promise<void> {
  const tokens = tokensFor(login);
  const startedAt = Date.now();
  const token = await tokens.get(log);
  const extensions = login.mechanism === 'oauthbearer' ? login.extensions : undefined;
  const reason = await sendToken(initialResponse(token.value, extensions ?? {}), saslAuthenticate);
  if (reason === undefined) return;
  tokens.discard(token);
  // The reason may quote the token, and its later lines may quote the signed AWS request.
  const shown = reason.replaceAll(token.value, '[token]').split('\n')[0].slice(0, MAX_REASON_LENGTH);
  // A cached token may have been revoked, or may have expired by the broker's clock. Only a new token's refusal is
  // final.
  const isNew = token.receivedAt >= startedAt && Date.now() < token.renewAt;
  throw new LoginRefused(`SASL ${login.mechanism} authentication failed: ${shown}`, isNew);
}

/** Converts the settings for kafkajs. On the wire, `aws-msk-iam` is OAUTHBEARER too. */
export function saslOptions(sasl: Sasl, log?: Log): KafkajsConfig['sasl'] {
  if (sasl.mechanism === 'oauthbearer' || sasl.mechanism === 'aws-msk-iam') {
    return {
      mechanism: 'oauthbearer',
      authenticationProvider: (connection) => ({ authenticate: () => logInWithToken(sasl, connection, log) }),
    };
  }
  const password = readSecret(sasl.password, `${SETTING}.password`);
  return { mechanism: sasl.mechanism, username: sasl.username, password } as SASLOptions;
}

/** What to check when a broker refuses a login. */
export function loginRemedy(sasl: Sasl | undefined): string {
  if (sasl?.mechanism === 'oauthbearer')
    return `Check the mechanism, scope, audience and extensions under ${SETTING}, and that the broker trusts this issuer`;
  if (sasl?.mechanism === 'aws-msk-iam')
    return `Check the mechanism and region under ${SETTING}, and that this AWS identity may kafka-cluster:Connect`;
  return `Check the mechanism, username and password under ${SETTING}`;
}
