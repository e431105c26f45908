import * as z from 'zod';
import { duration, secret, tls, word } from '../../base/settings/values.js';

const identifier = word.pipe(z.string().regex(/^[\w.-]+$/, 'expected letters, digits, ".", "_" and "-"'));

export const registry = z
  .strictObject({
    url: z
      .url({ protocol: /^https?$/ })
      .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), 'give credentials as username and password')
      .refine((url) => !/[?#]/.test(url), 'expected an address without a query')
      .describe('The registry’s address, without credentials'),
    username: word.optional().describe('The user name for basic authentication'),
    password: secret.optional().describe('The password for basic authentication'),
    token: secret.optional().describe('A bearer token, in place of a user. Its file is read again for each request'),
    cluster: identifier.optional().describe('With a token on Confluent Cloud: the registry’s id, as `lsrc-abc123`'),
    identityPool: identifier.optional().describe('With a token on Confluent Cloud: the identity pool’s id'),
    tls: tls.describe('For an `https` address: a private authority, or a client certificate'),
    timeout: duration().prefault('1h').describe('How long to wait for a schema before the run fails'),
  })
  .refine(({ token, username }) => !(token && username), 'give a token or a username, not both')
  .refine(({ tls, url }) => !tls || /^https:/i.test(url), 'tls needs a url that starts with https')
  .transform((settings) => ({
    ...settings,
    /** Where these settings are in the pipeline, for messages. */
    setting: 'input.registry',
    /** The topics that the records come from. Subject names are derived from them. */
    topics: [] as string[],
  }));

export type RegistryConfig = z.output<typeof registry>;
