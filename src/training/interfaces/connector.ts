import { componentNamed, componentsOf } from '../../base/components.js';
import type { Log } from '../../base/log.js';
import type { RequiredRight } from '../../kafka/rights/required-rights.js';
import type { Layout } from '../../records/spec.js';
import type { DeadLetters } from '../../records/stream/dead-letters.js';
import type { FileOptions, FileSet } from '../../records/stream/file-set.js';
import type { Source } from '../../records/stream/source.js';
import type { ConfigurableComponent } from '../settings/component-settings.js';
import type { PipelineConfig } from '../settings/pipeline.js';

/** What the settings say about a source, before the source is opened. */
export interface SourceTraits {
  /** Whether the source ends by itself. */
  hasEnd: boolean;
  /** Whether the source can be read more than once, as epochs need. */
  isRereadable?: boolean;
  /** The paths or globs of a source of files. */
  paths?: string[];
  /** The settings that determine the records of a synthetic source. */
  generatedFrom?: unknown;
}

export interface SourceContext {
  config: PipelineConfig;
  /** Set if a schema or the user's module decodes the records. */
  decodedFormat: Layout['format'] | undefined;
  /** Set if a program that embeds the pipeline supplies the records. */
  isEmbedded?: boolean;
  /** Whether pieces must carry the key and the timestamp of each message. */
  keepsKeys?: boolean;
  keepsTimes?: boolean;
  /** Names what needs the rows in their given order, for messages. Files that are sorted by label are then refused. */
  keepsOrderFor?: string;
  /** Set for a command that only shows records. It stores nothing, and reads a topic up to its present end. */
  isDryRun?: boolean;
  log: Log;
}

/** Synthetic records as lines of text of one length, for `freshet produce`. */
export interface LineGenerator {
  readonly header: string;
  readonly lineBytes: number;
  lines(first: number, count: number): Buffer;
  /** The rate and the number of examples that the source's settings ask for. */
  readonly rate?: number;
  readonly examples?: number;
}

/** A kind of source. Its name is its key in the `source` section. */
export interface Connector extends ConfigurableComponent {
  readonly kind: 'connector';
  traits(config: PipelineConfig): SourceTraits;
  open(context: SourceContext): Promise<Source>;
  /** The connector with this hook also opens test, validation and held-out files. */
  openFiles?(patterns: string[], options: FileOptions): Promise<FileSet>;
  /** Opens `input.deadLetters.topic`. */
  openDeadLetterTopic?(config: PipelineConfig, topic: string, log: Log): Promise<DeadLetters>;
  generate?(config: PipelineConfig, format: string): Promise<LineGenerator>;
  kafkaRights?(config: PipelineConfig): RequiredRight[];
}

export function connectorOf({ source }: PipelineConfig): Connector {
  return componentNamed<Connector>('connector', Object.keys(source)[0]);
}

export function sourceTraits(config: PipelineConfig): SourceTraits {
  return connectorOf(config).traits(config);
}

export function openFiles(patterns: string[], options: FileOptions): Promise<FileSet> {
  for (const connector of componentsOf<Connector>('connector'))
    if (connector.openFiles) return connector.openFiles(patterns, options);
  throw new TypeError('No connector reads files');
}
