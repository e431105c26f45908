import { mkdir, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { infoOf, mapFiles, writeAtomically } from '../../base/storage/files.js';
import { isS3 } from '../../base/storage/paths.js';
import type { FileSet } from '../../records/stream/file-set.js';
import type { Source } from '../../records/stream/source.js';
import type { SourceTraits } from '../interfaces/connector.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import { digestOf } from './saved-progress.js';

const MAX_KNOWN_SETS = 64;

/**
 * An entry of data-sets.json: a digest of the files' paths and times, a digest of their content, and their identity.
 */
interface KnownDataSet {
  listing: string;
  content: string;
  identity: string;
}

/** The list only saves work, so one that is missing or damaged counts as empty. */
async function readKnownSets(path: string): Promise<KnownDataSet[]> {
  try {
    const knownSets: KnownDataSet[] = JSON.parse(await readFile(path, 'utf8'));
    return knownSets.filter(({ identity }) => typeof identity === 'string');
  } catch {
    return [];
  }
}

/** An object's time is in whole seconds, so its ETag stands in for that. */
async function changeMarkOf(path: string | undefined): Promise<unknown> {
  if (!path) return path;
  const info = await infoOf(path);
  return isS3(path) ? info?.id : info?.modifiedAt;
}

/**
 * Returns the identity by which a solver's saved progress and cache recognise its data. Files keep the identity under
 * which their content was first seen, so a fit resumes after they are moved, copied or compressed. Their content is
 * read only when a path or a modification time is new.
 */
export async function identityOf(
  config: PipelineConfig,
  source: Source | FileSet,
  traits: SourceTraits,
): Promise<string | undefined> {
  const { input, state, solver } = config;
  const { paths: files, generatedFrom } = traits;
  if (files && source.isLive) return undefined;
  const partitions = await source.locate('start');
  // A file's fingerprint reads only parts of it, so the time of its last change counts too.
  const readerTimes = await mapFiles([input.module, input.schema], changeMarkOf);
  const fileTimes = files ? await mapFiles(partitions, ({ name }) => changeMarkOf(name)) : [];
  const { baseline } = config.evaluation;
  const inputSettings = {
    ...input,
    deadLetters: undefined,
    maxRejectedShare: undefined,
    ...(baseline && { baseline }),
  };
  const listing = digestOf(partitions, [...readerTimes, ...fileTimes], inputSettings, generatedFrom);
  const folder = state.dir ?? solver.cache;
  if (!folder || !('digests' in source)) return listing;

  const path = join(folder, 'data-sets.json');
  const knownSets = await readKnownSets(path);
  const seen = knownSets.find((known) => known.listing === listing);
  if (seen) return seen.identity;
  const content = digestOf(await source.digests(), readerTimes, inputSettings);
  const identity = knownSets.find((known) => known.content === content)?.identity ?? listing;
  const text = JSON.stringify([...knownSets, { listing, content, identity }].slice(-MAX_KNOWN_SETS));
  // If the folder cannot be written, the solver reports that when it saves there.
  await mkdir(dirname(path), { recursive: true })
    .then(() => writeAtomically(path, Readable.from([Buffer.from(text)])))
    .catch(() => {});
  return identity;
}
