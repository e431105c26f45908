import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { DamagedFile } from '../../../base/container.js';
import { framesWithArrays, withArrays } from '../../../base/container-arrays.js';
import { failure } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import type { ModelHeader } from '../../../learning/model.js';
import { checkEncoding } from '../../../learning/model-file.js';
import { CheckpointFolder, holdsCheckpoints } from '../../../parameter-server/checkpoints/folder.js';
import type { Partition, Range } from '../../../parameter-server/rpc/generated/shard.js';
import type { Factors } from '../factors.js';

/** The ratings that a stream's model keeps, oldest first. Users and items are numbers into its factors. */
export interface KeptRatings {
  users: Int32Array;
  items: Int32Array;
  values: Float32Array;
  /** The passes that had been made when each was first learned. Those past its end are still to be predicted. */
  born: Float64Array;
  passes: number;
  /** When each user and item last had a rating, counted in ratings. */
  lastSeen: { users: Float64Array; items: Float64Array };
}

/** Every item's token and every user once, with the ratings and the positions in the stream that they account for. */
export interface RatingsCheckpoint extends ModelHeader {
  factors: Factors;
  kept: KeptRatings;
  partitions: Partition[];
  read: Range[];
  /** A digest of the settings from which the spec was inferred. */
  settings: string;
}

const folderIn = (state: string): CheckpointFolder => new CheckpointFolder(join(state, 'ratings'));

export const holdsRatings = (state: string): boolean => holdsCheckpoints(folderIn(state).place);

export async function writeRatings(state: string, checkpoint: RatingsCheckpoint, keep: number): Promise<void> {
  const folder = folderIn(state);
  await mkdir(folder.place, { recursive: true });
  await folder.removeLeftovers();
  await folder.write(framesWithArrays(checkpoint), false, keep);
}

/** The newest that is whole. */
export async function readRatings(state: string, log: Log): Promise<RatingsCheckpoint | undefined> {
  if (!holdsRatings(state)) return undefined;
  const folder = folderIn(state);
  for (const name of await folder.list()) {
    try {
      const frames = folder.read(name);
      for await (const first of frames) {
        const checkpoint = await withArrays<RatingsCheckpoint>(first, frames);
        checkEncoding(checkpoint.spec, folder.place);
        return checkpoint;
      }
    } catch (error) {
      if (!(error instanceof DamagedFile)) throw error;
      log.warn(`${error.message} An older checkpoint is tried.`);
    }
  }
  throw failure(`Every checkpoint in ${folder.place} is damaged. Use a backup, or remove the folder to start again.`);
}
