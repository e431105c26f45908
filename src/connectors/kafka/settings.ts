import { kafka } from '../../kafka/settings.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';

export const settings: ComponentSettings = {
  source: kafka.optional().describe('Follows [Kafka](kafka.md) as a member of a consumer group'),
  rules: ({ source, input }) => [
    [
      source.kafka?.topic.includes(input.deadLetters?.topic ?? ''),
      'input.deadLetters.topic: must not be a source topic',
    ],
    [
      input.format === 'avro' && !input.schema && !input.registry,
      'input.format: avro on Kafka needs input.schema or input.registry',
    ],
  ],
  complete({ source, input }) {
    if (input.registry) input.registry.topics = source.kafka?.topic ?? [];
  },
};
