import { once } from 'node:events';
import { type IncomingMessage, request as requestHttp } from 'node:http';
import { request as requestHttps } from 'node:https';
import type { CustomFetchOptions } from 'oauth4webapi';
import * as z from 'zod';
import { failure, messageOf } from '../../base/errors.js';
import { readSecret, readTlsOptions, type TlsOptions } from '../../base/secrets.js';
import type { OAuthClient } from '../settings.js';
import { type IssuedToken, TOKEN_TIMEOUT_MS, TokenCache, TokenUnavailable } from './tokens.js';

const MAX_RESPONSE_BYTES = 1 << 20;
/** The lifetime that is assumed for a token that states none. */
const DEFAULT_LIFETIME_MS = 60_000;

/**
 * The settings to check for each error code of RFC 6749. The rest of an error response may quote the secret, so it is
 * never shown.
 */
const SETTINGS_TO_CHECK = {
  invalid_client: 'clientId, clientSecret and clientAuthentication',
  unauthorized_client: 'clientId, whose client must be allowed the client credentials grant,',
  unsupported_grant_type: 'tokenUrl',
  invalid_scope: 'scope',
  invalid_target: 'audience',
  access_denied: 'clientId, clientSecret, scope and audience',
  invalid_grant: 'clientId, clientSecret, scope and audience',
  invalid_request: 'tokenUrl, scope and audience',
};
const errorResponse = z.object({ error: z.enum(Object.keys(SETTINGS_TO_CHECK) as (keyof typeof SETTINGS_TO_CHECK)[]) });

/** The library's own parser is not used, because it rejects an id token from an issuer that it does not know. */
const tokenResponse = z.object({
  access_token: z.string().regex(/^[!-~]+$/),
  expires_in: z.coerce.number().positive().optional().catch(undefined),
});
const jwtClaims = z.object({ exp: z.number() });

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function lifetimeOf(granted: z.output<typeof tokenResponse>): number {
  if (granted.expires_in) return 1000 * granted.expires_in;
  const [, payload = ''] = granted.access_token.split('.');
  const claims = jwtClaims.safeParse(parseJson(Buffer.from(payload, 'base64url').toString()));
  return claims.success ? 1000 * claims.data.exp - Date.now() : DEFAULT_LIFETIME_MS;
}

/**
 * Node's `fetch` accepts no private certificate authority. Redirects are not followed, so the secret goes to only one
 * address.
 */
async function post(
  url: string,
  { headers, body }: CustomFetchOptions<'POST', URLSearchParams>,
  tls: TlsOptions | undefined,
): Promise<Response> {
  const send = url.startsWith('https:') ? requestHttps : requestHttp;
  const signal = AbortSignal.timeout(TOKEN_TIMEOUT_MS);
  const request = send(url, { ...tls, method: 'POST', headers, signal, agent: false });
  const [response] = (await once(request.end(body.toString()), 'response')) as [IncomingMessage];
  // A later failure is thrown by the loop that reads the response.
  request.on('error', () => {});
  const parts: Buffer[] = [];
  let size = 0;
  for await (const part of response as AsyncIterable<Buffer>) {
    size += part.length;
    if (size > MAX_RESPONSE_BYTES) throw new Error(`its answer is longer than ${MAX_RESPONSE_BYTES} bytes`);
    parts.push(part);
  }
  return new Response(size > 0 ? Buffer.concat(parts) : null, { status: response.statusCode });
}

/** The library's version also escapes `-`, `_` and `.`, which fails on servers that do not unescape credentials. */
function basicAuthentication(clientId: string, secret: string): string {
  return `Basic ${btoa(`${encodeURIComponent(clientId)}:${encodeURIComponent(secret)}`)}`;
}

async function requestToken(client: OAuthClient, setting: string): Promise<IssuedToken> {
  const { tokenUrl, clientId, scope, audience } = client;
  // The secret and the certificates are read for each request, so that they can be rotated without a restart.
  const secret = readSecret(client.clientSecret, `${setting}.clientSecret`);
  const tls = readTlsOptions(client.tls, setting);
  const { origin, pathname } = new URL(tokenUrl);
  const endpoint = `token endpoint ${origin}${pathname}`;
  const unavailable = (reason: string): TokenUnavailable =>
    new TokenUnavailable(`the ${endpoint} is unavailable (${reason})`, `Check it, and ${setting}.tokenUrl`);

  const parameters = new URLSearchParams();
  if (scope) parameters.set('scope', scope.join(' '));
  if (audience) parameters.set('audience', audience);
  const oauth = await import('oauth4webapi');
  let response: Response;
  try {
    response = await oauth.clientCredentialsGrantRequest(
      { issuer: origin, token_endpoint: tokenUrl },
      { client_id: clientId },
      client.clientAuthentication === 'post'
        ? oauth.ClientSecretPost(secret)
        : (_server, _client, _body, headers) => headers.set('authorization', basicAuthentication(clientId, secret)),
      parameters,
      { [oauth.allowInsecureRequests]: true, [oauth.customFetch]: (url, options) => post(url, options, tls) },
    );
  } catch (error) {
    const { name, code } = error as NodeJS.ErrnoException;
    if (name === 'AbortError') throw unavailable(`no answer in ${TOKEN_TIMEOUT_MS / 1000} s`);
    const reason = messageOf(error).split('\n')[0] || String(code);
    if (/certificate|PEM|DECODER|key values/i.test(reason))
      throw failure(`TLS with the ${endpoint} failed: ${reason}. Check ${setting}.tls: ca, cert, key and serverName.`);
    throw unavailable(reason);
  }

  const { status } = response;
  const body = parseJson(await response.text());
  if (status === 400 || status === 401 || status === 403) {
    const code = errorResponse.safeParse(body).data?.error;
    const reason = code ? `HTTP ${status}, ${code}` : `HTTP ${status}`;
    const settings = SETTINGS_TO_CHECK[code ?? 'access_denied'];
    throw failure(`The ${endpoint} refused the client (${reason}). Check ${settings} under ${setting}.`);
  }
  if (!response.ok) throw unavailable(`HTTP ${status}`);
  const granted = tokenResponse.safeParse(body).data;
  if (!granted) throw unavailable('its answer holds no access token');
  return { value: granted.access_token, lifetime: lifetimeOf(granted) };
}

/** Returns a cache of tokens from OAuth 2's client credentials grant. `setting` names the settings in messages. */
export function oauthTokens(client: OAuthClient, setting: string): TokenCache {
  return new TokenCache(() => requestToken(client, setting));
}
