import type { KafkaConfig, KafkaConnection } from './settings.js';

/** The settings that every Kafka client of a pipeline takes its defaults from. */
export interface KafkaPipeline {
  name: string;
  source: { kafka?: KafkaConfig };
}

/** Returns the consumer group of the pipeline's trainers. */
export function consumerGroupOf({ name, source }: KafkaPipeline): string {
  return source.kafka?.group ?? `freshet-${name}`;
}

/** Returns the connection to the brokers that a section names, or else to the brokers of the source. */
export function connectionFor(
  { brokers, tls, sasl }: Partial<KafkaConnection>,
  { source: { kafka } }: KafkaPipeline,
): KafkaConnection & Pick<KafkaConfig, 'timeout' | 'groupTimeout'> {
  const timeouts = { timeout: kafka?.timeout ?? 600_000, groupTimeout: kafka?.groupTimeout ?? 15_000 };
  if (brokers || !kafka) return { brokers: brokers ?? [], tls, sasl, ...timeouts };
  return { brokers: kafka.brokers, tls: tls ?? kafka.tls, sasl: sasl ?? kafka.sasl, ...timeouts };
}
