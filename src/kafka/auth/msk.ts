import { failure, messageOf } from '../../base/errors.js';
import { within } from '../../base/waiting.js';
import type { MskLogin } from '../settings.js';
import { type IssuedToken, TOKEN_TIMEOUT_MS, TokenCache, TokenUnavailable } from './tokens.js';

async function sign({ region, profile, roleArn }: MskLogin, setting: string): Promise<IssuedToken> {
  const providers = await import('@aws-sdk/credential-providers');
  const signer = await import('aws-msk-iam-sasl-signer-js');
  // The session name is part of the principal, which must not change on a connection. The SDK's default name contains
  // the time.
  const roleSessionName = process.env.AWS_ROLE_SESSION_NAME || 'freshet';
  const clientConfig = { region };
  // The providers are created for each token, because they would cache credentials until shortly before expiry.
  const defaultProvider = providers.fromNodeProviderChain({ profile, roleSessionName, clientConfig });
  const provide = roleArn
    ? providers.fromTemporaryCredentials({
        masterCredentials: defaultProvider,
        params: { RoleArn: roleArn, RoleSessionName: roleSessionName },
        clientConfig,
      })
    : defaultProvider;

  const remedy = `Check the AWS credentials of this process, and profile and roleArn under ${setting}`;
  const found = await within(TOKEN_TIMEOUT_MS, provide()).catch((error: unknown) => {
    const reason = messageOf(error).split('\n')[0];
    if ((error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode === 403)
      throw failure(`AWS refused to give credentials: ${reason}. ${remedy}.`);
    throw new TokenUnavailable(`there are no AWS credentials (${reason})`, remedy);
  });
  if (!found) throw new TokenUnavailable(`no AWS credentials came in ${TOKEN_TIMEOUT_MS / 1000} s`, remedy);

  // Given credentials that expire within 15 minutes, the signer writes a fractional X-Amz-Expires, which SigV4 forbids.
  const { expiration, ...credentials } = found;
  const { token, expiryTime } = await signer.generateAuthTokenFromCredentialsProvider({
    region,
    awsCredentialsProvider: async () => credentials,
  });
  return { value: token, lifetime: Math.min(expiryTime, expiration?.getTime() ?? Infinity) - Date.now() };
}

/** Returns a cache of Amazon MSK tokens. A token is a connect request, signed with the process's AWS credentials. */
export function mskTokens(login: MskLogin, setting: string): TokenCache {
  return new TokenCache(() => sign(login, setting));
}
