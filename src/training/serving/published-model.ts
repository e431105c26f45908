import { shortHash } from '../../base/lock.js';
import { isS3 } from '../../base/storage/paths.js';
import { consumerGroupOf } from '../../kafka/pipeline.js';
import type { ModelHeader, Publication } from '../../learning/model.js';
import { peekModel } from '../../learning/model-file.js';
import { modelNames, publishedFilesOf } from '../interfaces/extension.js';
import type { PipelineConfig } from '../settings/pipeline.js';

/* Recognises a pipeline's own published file, which is its last good model if the state is lost. */

export type PublisherIdentity = Pick<Publication, 'pipeline' | 'source'>;

export function writerOf(config: PipelineConfig): PublisherIdentity {
  // On S3 no lock keeps out a running namesake, such as a copy of the pipeline that reads another topic.
  const isNameEnough = config.name !== 'default' && !isS3(publishedFilesOf(config).path ?? '');
  const needsSource = config.source.kafka && !isNameEnough;
  return { pipeline: config.name, source: needsSource ? shortHash(ownerOf(config) as string) : undefined };
}

export const isSameWriter = (a: PublisherIdentity, b: PublisherIdentity): boolean =>
  a.pipeline === b.pipeline && (!a.source || !b.source || a.source === b.source);

/** Returns the header of the file at a path, if that file holds a model of this pipeline. */
export async function ownModelAt(path: string, config: PipelineConfig): Promise<ModelHeader | undefined> {
  const header = await peekModel(path);
  if (!header) return undefined;
  const isOwn = header.publication
    ? isSameWriter(header.publication, writerOf(config))
    : [config.name, ...modelNames(config)].includes(header.name);
  return isOwn ? header : undefined;
}

/**
 * Returns the identity that all trainers of a pipeline share, or undefined if the pipeline can have only one trainer.
 */
export function ownerOf(config: PipelineConfig): string | undefined {
  const { name, source, shards } = config;
  if (source.kafka) return JSON.stringify([name, consumerGroupOf(config), source.kafka.topic.toSorted()]);
  return shards.addresses && JSON.stringify([name, shards.addresses]);
}

/** Returns the header of the pipeline's published file, if there is one and it is the pipeline's own. */
export async function publishedHeaderOf(config: PipelineConfig): Promise<ModelHeader | undefined> {
  const { path } = publishedFilesOf(config);
  return path ? ownModelAt(path, config) : undefined;
}
