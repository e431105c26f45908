import type * as z from 'zod';
import type { KafkaConfig } from '../../kafka/settings.js';
import type { ModelSettings } from '../../learning/settings.js';
import type { coreSections } from './sections.js';

/** A pipeline's validated settings. A component adds its own sections to this type by module augmentation. */
export interface PipelineConfig extends z.output<z.ZodObject<typeof coreSections>> {
  source: SourceSettings;
  model: ModelSettings;
}

/** Exactly one key is set, and it is the name of a connector. */
export interface SourceSettings {
  /** Other Kafka clients of the pipeline use these brokers by default. */
  kafka?: KafkaConfig;
}
