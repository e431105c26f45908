import * as z from 'zod';
import {
  address,
  duration,
  listOf,
  type Secret,
  secret,
  type TlsConfig,
  tls,
  topic,
  word,
} from '../base/settings/values.js';

const URL_ERROR = 'expected an https or http URL, without a user or a password in it';
const tokenUrl = z
  .url({ protocol: /^https?$/, error: URL_ERROR, abort: true })
  .refine((url) => !new URL(url).username && !new URL(url).password, URL_ERROR);

/** RFC 7628 allows only letters in a name, and keeps `auth` for the token. */
const extensions = z
  .record(z.string(), word.pipe(z.string().regex(/^[ -~]+$/, 'expected printable ASCII')))
  .refine(
    (pairs) => Object.keys(pairs).every((name) => /^[A-Za-z]+$/.test(name) && name !== 'auth'),
    'expected names of letters alone, such as logicalCluster, and none that is "auth"',
  );

const saslSettings = z.strictObject({
  mechanism: z
    .enum(['plain', 'scram-sha-256', 'scram-sha-512', 'oauthbearer', 'aws-msk-iam'])
    .describe('How Freshet [logs in](kafka-security.md)'),
  username: word.optional().describe('The user, for `plain` and `scram-sha-*`'),
  password: secret.optional().describe('The SASL user’s password'),
  tokenUrl: tokenUrl.optional().describe('The token endpoint, for `oauthbearer`'),
  clientId: word.optional().describe('The OAuth client’s id'),
  clientSecret: secret.optional().describe('The OAuth client’s secret'),
  clientAuthentication: z
    .enum(['basic', 'post'])
    .optional()
    .describe('Whether the client secret is sent in a header or in the request body. Default: `basic`'),
  scope: listOf().optional().describe('The OAuth scopes to request'),
  audience: word.optional().describe('The OAuth audience to request'),
  extensions: extensions.optional().describe('SASL extensions that are sent to the broker with the token'),
  tls: tls.describe('TLS settings for an `https` token endpoint. Default: Node’s certificate authorities'),
  region: word
    .pipe(z.string().regex(/^[a-z]+(-[a-z]+)+-\d+$/, 'expected an AWS region, such as eu-west-1'))
    .optional()
    .describe('The cluster’s region, for `aws-msk-iam`'),
  profile: word.optional().describe('The AWS profile to sign with. Default: the credentials that the AWS SDK finds'),
  roleArn: word.optional().describe('An IAM role to assume before signing'),
});
type SaslSettings = z.output<typeof saslSettings>;
type SaslKey = keyof SaslSettings;

export interface PasswordLogin {
  mechanism: 'plain' | 'scram-sha-256' | 'scram-sha-512';
  username: string;
  password: Secret;
}

/** A client of OAuth 2's client credentials grant. */
export interface OAuthClient extends Pick<SaslSettings, 'clientAuthentication' | 'scope' | 'audience' | 'tls'> {
  tokenUrl: string;
  clientId: string;
  clientSecret: Secret;
}

export interface OAuthLogin extends OAuthClient, Pick<SaslSettings, 'extensions'> {
  mechanism: 'oauthbearer';
}

export interface MskLogin extends Pick<SaslSettings, 'profile' | 'roleArn'> {
  mechanism: 'aws-msk-iam';
  region: string;
}

export type Sasl = PasswordLogin | OAuthLogin | MskLogin;

function keysOf(mechanism: Sasl['mechanism']): { required: SaslKey[]; optional: SaslKey[] } {
  if (mechanism === 'aws-msk-iam') return { required: ['region'], optional: ['profile', 'roleArn'] };
  if (mechanism !== 'oauthbearer') return { required: ['username', 'password'], optional: [] };
  return {
    required: ['tokenUrl', 'clientId', 'clientSecret'],
    optional: ['clientAuthentication', 'scope', 'audience', 'extensions', 'tls'],
  };
}

function checkSasl(settings: SaslSettings, context: z.RefinementCtx): Sasl {
  const { mechanism } = settings;
  const { required, optional } = keysOf(mechanism);
  const refuse = (key: SaslKey, message: string): void => context.addIssue({ code: 'custom', path: [key], message });
  for (const key of saslSettings.keyof().options) {
    const isSet = settings[key] !== undefined;
    if (!isSet && required.includes(key)) refuse(key, `${mechanism} needs it, but it is missing`);
    if (isSet && !['mechanism', ...required, ...optional].includes(key))
      refuse(key, `${mechanism} does not use it; remove it`);
  }
  if (settings.tls && /^http:/i.test(settings.tokenUrl ?? '')) refuse('tls', 'needs a tokenUrl that starts with https');
  return settings as Sasl;
}

export const kafkaConnection = {
  brokers: listOf(address)
    .refine((list) => list.length > 0, 'expected at least one broker')
    .describe('`HOST:PORT` of one or more brokers'),
  // Unlike in other `tls` settings, `false` is kept, because leaving the setting out can turn TLS on.
  tls: tls
    .unwrap()
    .in.transform((value): TlsConfig | false => (value === true ? {} : value))
    .optional()
    .describe(
      '[TLS](kafka-security.md#tls); `true` takes the defaults. Default: on for a `plain` password or a token, unless every broker is on loopback',
    ),
  sasl: saslSettings.transform(checkSasl).optional().describe('SASL authentication with the brokers. Default: off'),
};

export const kafka = z.strictObject({
  ...kafkaConnection,
  topic: listOf(topic)
    .refine((list) => list.length > 0, 'expected at least one topic')
    .describe('The topic to read, or several topics in one format. `run` never creates a source topic'),
  group: word.optional().describe('The consumer group. Default: `freshet-NAME`'),
  from: z
    .enum(['earliest', 'latest'])
    .optional()
    .describe('Where reading starts in a partition that has no stored position. Default: `earliest`'),
  onGap: z.enum(['fail', 'skip']).default('fail').describe('What to do when retention has removed unread records'),
  groupTimeout: duration()
    .prefault('15s')
    .describe('The session timeout: how long the consumer group keeps a trainer that sends no heartbeat'),
  timeout: duration().prefault('10m').describe('How long to keep retrying during a broker outage'),
});

export type KafkaConfig = z.output<typeof kafka>;
export type KafkaConnection = Pick<KafkaConfig, keyof typeof kafkaConnection>;

/** The connection settings of a section that uses the source's brokers by default. */
export const optionalConnection = {
  ...kafkaConnection,
  brokers: kafkaConnection.brokers
    .optional()
    .describe('The brokers for this section. Default: the brokers of `source.kafka`, with their `tls` and `sasl`'),
};
