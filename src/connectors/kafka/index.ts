import { consumerGroupOf } from '../../kafka/pipeline.js';
import { rightsToConsume, rightsToWrite } from '../../kafka/rights/required-rights.js';
import type { KafkaConfig } from '../../kafka/settings.js';
import { isSolverType } from '../../learning/model-type.js';
import type { Connector } from '../../training/interfaces/connector.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { settings } from './settings.js';

const kafkaConfigOf = ({ source }: PipelineConfig): KafkaConfig => source.kafka as KafkaConfig;

/** The consumer itself is in kafka/, because serving reads topics too. */
export const kafkaTopics: Connector = {
  kind: 'connector',
  name: 'kafka',
  settings,
  traits: () => ({ hasEnd: false }),
  async open({ config, ...options }) {
    const { KafkaSource } = await import('../../kafka/consumer/source.js');
    return KafkaSource.open(kafkaConfigOf(config), {
      ...options,
      input: config.input,
      pipeline: config.name,
      group: consumerGroupOf(config),
      // Trainers can share a group only if they share the model, which takes shard processes.
      isAlone: !config.shards.addresses || isSolverType(config.model.type),
    });
  },
  async openDeadLetterTopic(config, topic, log) {
    const { deadLetterTopic } = await import('./dead-letter-topic.js');
    return deadLetterTopic(kafkaConfigOf(config), topic, log);
  },
  kafkaRights(config) {
    const kafka = kafkaConfigOf(config);
    const deadLetters = config.input.deadLetters?.topic;
    return [
      ...rightsToConsume(kafka, kafka.topic, consumerGroupOf(config)),
      ...(deadLetters ? rightsToWrite(kafka, deadLetters) : []),
    ];
  },
};
