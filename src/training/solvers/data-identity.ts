import { statSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { writeAtomically } from '../../base/container.js';
import type { FileSet } from '../../records/stream/file-set.js';
import type { Source } from '../../records/stream/source.js';
import type { SourceTraits } from '../connector.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import { digestOf } from './saved-progress.js';

const MAX_SIGHTINGS = 64;

/** A data set as it was once met: a digest of its paths and times, one of its content, and the identity that it has. */
interface Sighting {
  listing: string;
  content: string;
  identity: string;
}

/** The list only saves work, so one that is missing or damaged counts as empty. */
async function readSightings(path: string): Promise<Sighting[]> {
  try {
    const sightings: Sighting[] = JSON.parse(await readFile(path, 'utf8'));
    return sightings.filter(({ identity }) => typeof identity === 'string');
  } catch {
    return [];
  }
}

/**
 * What a solver's saved progress and cache know its data by. Files keep the identity under which their content was first
 * met, so a fit goes on after they are moved, copied or packed. They are read for that only when a path or a time is new.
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
  const timeOf = (path: string | undefined): unknown => path && statSync(path, { throwIfNoEntry: false })?.mtimeMs;
  const readerTimes = [input.module, input.schema].map(timeOf);
  const fileTimes = files ? partitions.map(({ name }) => timeOf(name)) : [];
  const reading = { ...input, deadLetters: undefined, maxRejectedShare: undefined };
  const listing = digestOf(partitions, [...readerTimes, ...fileTimes], reading, generatedFrom);
  const folder = state.dir ?? solver.cache;
  if (!folder || !('digests' in source)) return listing;

  const path = join(folder, 'data-sets.json');
  const sightings = await readSightings(path);
  const seen = sightings.find((sighting) => sighting.listing === listing);
  if (seen) return seen.identity;
  const content = digestOf(await source.digests(), readerTimes, reading);
  const identity = sightings.find((sighting) => sighting.content === content)?.identity ?? listing;
  const text = JSON.stringify([...sightings, { listing, content, identity }].slice(-MAX_SIGHTINGS));
  // The solver reports a folder that cannot be written when it comes to save there.
  await mkdir(dirname(path), { recursive: true })
    .then(() => writeAtomically(path, Readable.from([Buffer.from(text)])))
    .catch(() => {});
  return identity;
}
