import * as z from 'zod';
import { duration, secret, word } from './values.js';

export const registry = z.strictObject({
  url: z
    .url({ protocol: /^https?$/ })
    .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), 'give credentials as username and password')
    .describe('Its address, without credentials'),
  username: word.optional().describe('For basic authentication'),
  password: secret.optional().describe('That user’s password'),
  timeout: duration().prefault('1h').describe('How long a registry outage is waited out'),
});
