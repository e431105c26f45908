import * as z from 'zod';
import type { Rule } from '../base/settings/rules.js';
import { address, duration, listOf, secret, size, topic, word } from '../base/settings/values.js';
import type { KafkaPipeline } from '../kafka/pipeline.js';
import { consumerGroupOf } from '../kafka/pipeline.js';
import { optionalConnection } from '../kafka/settings.js';
import type { InputConfig } from '../records/settings.js';

const serving = z.strictObject({
  model: z.string().min(1).optional().describe('A model file to answer from. Default: the shards'),
  reloadEvery: duration().prefault('1s').describe('How often the served model file is checked for a change'),
  token: secret.optional().describe('The bearer token that callers must send'),
  tls: z
    .strictObject({
      cert: z.string().describe('PEM file of the server’s certificate'),
      key: z.string().describe('PEM file of the server’s private key'),
      ca: z.string().optional().describe('PEM file of the authority that must have signed each caller’s certificate'),
    })
    .optional()
    .describe('[TLS](serving.md#access) for HTTP and gRPC. Default: off'),
  insecure: z
    .boolean()
    .default(false)
    .describe('Allows listening beyond loopback with neither a token nor client certificates'),
  timeout: duration().prefault('2s').describe('The longest that a request may take'),
  onMissingShard: z
    .enum(['fail', 'degrade'])
    .default('fail')
    .describe('`degrade` takes a [missing shard](serving.md#live-shards)’s weights as zero, and marks the answer'),
  maxBodyBytes: size(1024, 64 << 20)
    .prefault('4MB')
    .describe('The maximum size of a request'),
  maxInstances: z
    .int()
    .min(1)
    .max(1_000_000)
    .default(10_000)
    .describe('The maximum number of instances or candidates in a request'),
  maxConcurrent: z
    .int()
    .min(1)
    .max(10_000)
    .default(512)
    .describe('The maximum number of requests under way; more are refused at once'),
  kafka: z
    .strictObject({
      ...optionalConnection,
      topic: listOf(topic)
        .refine((list) => list.length > 0, 'expected at least one topic')
        .describe('The topics to score'),
      to: topic.describe('The topic that receives the predictions'),
      group: word.optional().describe('The consumer group. Default: `freshet-NAME-serving`'),
      from: z.enum(['earliest', 'latest']).default('earliest').describe('Where a group without a position starts'),
    })
    .refine((value) => !value.topic.includes(value.to), { path: ['to'], error: 'must not be a topic that is read' })
    .optional()
    .describe('[Scores one topic into another](serving.md#kafka)'),
});

/** The sections of a pipeline that are about answering callers. */
export const servingSections = {
  http: z
    .strictObject({ listen: address.optional().describe('`HOST:PORT`. Default: `127.0.0.1:9464`; off for `train`') })
    .prefault({})
    .describe('`http` is for the [status page and metrics](metrics.md), and for predictions'),
  admin: z
    .strictObject({
      listen: address
        .optional()
        .describe('Moves the status page, metrics and probes to this `HOST:PORT`. Default: off'),
      tls: z.boolean().default(true).describe('`false` serves `admin.listen` without TLS even if `serving.tls` is set'),
      token: secret.optional().describe('The bearer token for [commands](guard.md#commands). Default: `serving.token`'),
    })
    .prefault({})
    .describe('`admin` and `grpc` add listeners'),
  grpc: z
    .strictObject({ listen: address.optional().describe('`HOST:PORT`. Default: off') })
    .prefault({})
    .describe('Predictions over [gRPC](serving.md#grpc) have the same limits and access as over HTTP'),
  serving: serving.prefault({}).describe('`serving` says how [predictions](serving.md) are answered'),
};

export type ServingConfig = z.output<typeof serving>;

/** The part of a pipeline's settings that a server reads. */
export interface ServerConfig extends KafkaPipeline, z.output<z.ZodObject<typeof servingSections>> {
  input: InputConfig;
}

export function servingRules(config: ServerConfig): Rule[] {
  const { kafka } = config.serving;
  const source = config.source.kafka;
  if (!kafka) return [];
  return [
    [!kafka.brokers && !source, 'serving.kafka.brokers: is required where the source is not Kafka'],
    [!kafka.brokers && source?.topic.includes(kafka.to), 'serving.kafka.to: must not be a source topic'],
    [source && kafka.group === consumerGroupOf(config), 'serving.kafka.group: must not be the trainers’ group'],
  ];
}
