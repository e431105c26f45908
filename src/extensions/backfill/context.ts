import type { Log } from '../../base/log.js';
import type { KafkaConfig } from '../../kafka/settings.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import type { InputConfig } from '../../records/settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import type { EventTimes } from './event-times.js';
import type { BackfillFigures } from './figures.js';
import type { BackfillConfig } from './settings.js';

/** What the parts of a backfill share. */
export interface BackfillContext {
  config: PipelineConfig;
  settings: BackfillConfig;
  kafka: KafkaConfig;
  input: InputConfig;
  decoders: LoadedDecoders;
  eventTimes: EventTimes;
  figures: BackfillFigures;
  /** Whether the records are only shown, so that nothing is stored and no group is joined. */
  isDryRun: boolean;
  log: Log;
}
