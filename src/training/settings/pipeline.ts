import type * as z from 'zod';
import type { KafkaConfig } from '../../kafka/settings.js';
import type { ModelSettings } from '../../learning/settings.js';
import type { coreSections } from './sections.js';

/** A pipeline's validated settings. A component adds its own sections to this type by module augmentation. */
export interface PipelineConfig extends z.output<z.ZodObject<typeof coreSections>> {
  source: SourceSettings;
  model: ModelSettings;
}

/** The first key is the name of a connector. Any others are those of extensions. */
export interface SourceSettings {
  /** Other Kafka clients of the pipeline use these brokers by default. */
  kafka?: KafkaConfig;
}
