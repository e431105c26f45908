import * as z from 'zod';
import { address, duration, listOf, secret, tls, topic, word } from './values.js';

export const kafkaConnection = {
  brokers: listOf(address)
    .refine((list) => list.length > 0, 'expected at least one broker')
    .describe('`HOST:PORT` of one or more brokers'),
  tls: tls.describe('`true` turns [TLS](kafka.md#tls-and-sasl) on with the defaults. Default: off'),
  sasl: z
    .strictObject({
      mechanism: z.enum(['plain', 'scram-sha-256', 'scram-sha-512']).describe('How the password is proved'),
      username: word.describe('The user'),
      password: secret.describe('That user’s password'),
    })
    .optional()
    .describe('Logs in to the brokers. Default: off'),
};

export const kafka = z.strictObject({
  ...kafkaConnection,
  topic: listOf(topic)
    .refine((list) => list.length > 0, 'expected at least one topic')
    .describe('A topic, or several in one format; `run` never creates one'),
  group: word.optional().describe('The consumer group. Default: `freshet-NAME`'),
  from: z.enum(['earliest', 'latest']).default('earliest').describe('Where a partition without a position starts'),
  onGap: z.enum(['fail', 'skip']).default('fail').describe('What to do when retention has removed unread records'),
  groupTimeout: duration().prefault('15s').describe('The silence after which the group drops a trainer'),
  timeout: duration().prefault('10m').describe('How long a broker outage is waited out'),
});

export type KafkaConfig = z.output<typeof kafka>;
export type KafkaConnection = Pick<KafkaConfig, keyof typeof kafkaConnection>;
