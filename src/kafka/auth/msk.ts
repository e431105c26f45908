import { failure, messageOf } from '../../base/errors.js';
import { within } from '../../base/waiting.js';
import type { MskLogin } from '../settings.js';
import { type Grant, TOKEN_TIMEOUT_MS, TokenCache, TokenUnavailable } from './tokens.js';

async function sign({ region, profile, roleArn }: MskLogin, setting: string): Promise<Grant> {
  const providers = await import('@aws-sdk/credential-providers');
  const signer = await import('aws-msk-iam-sasl-signer-js');
  // The session's name is part of the principal, which may not change on a connection. The SDK's default has the time in it.
  const roleSessionName = process.env.AWS_ROLE_SESSION_NAME || 'freshet';
  const clientConfig = { region };
  // The providers are made anew each time, since they would keep credentials until shortly before those expire.
  const own = providers.fromNodeProviderChain({ profile, roleSessionName, clientConfig });
  const provide = roleArn
    ? providers.fromTemporaryCredentials({
        masterCredentials: own,
        params: { RoleArn: roleArn, RoleSessionName: roleSessionName },
        clientConfig,
      })
    : own;

  const remedy = `Check the AWS credentials of this process, and profile and roleArn under ${setting}`;
  const found = await within(TOKEN_TIMEOUT_MS, provide()).catch((error: unknown) => {
    const reason = messageOf(error).split('\n')[0];
    if ((error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode === 403)
      throw failure(`AWS refused to give credentials: ${reason}. ${remedy}.`);
    throw new TokenUnavailable(`there are no AWS credentials (${reason})`, remedy);
  });
  if (!found) throw new TokenUnavailable(`no AWS credentials came in ${TOKEN_TIMEOUT_MS / 1000} s`, remedy);

  // Told of an expiry within its 15 minutes, the signer would write X-Amz-Expires with a fraction, where SigV4 has an integer.
  const { expiration, ...credentials } = found;
  const { token, expiryTime } = await signer.generateAuthTokenFromCredentialsProvider({
    region,
    awsCredentialsProvider: async () => credentials,
  });
  return { value: token, lifetime: Math.min(expiryTime, expiration?.getTime() ?? Infinity) - Date.now() };
}

/** Tokens for Amazon MSK: requests to connect, signed with the credentials that the AWS SDK finds. */
export function mskTokens(login: MskLogin, setting: string): TokenCache {
  return new TokenCache(() => sign(login, setting));
}
