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

/** A stream's window of ratings, oldest first, with users and items as indices into its factors. The names are stored. */
export interface KeptRatings {
  users: Int32Array;
  items: Int32Array;
  values: Float32Array;
  /** The pass count at which each rating was first learned. Ratings beyond this array's end have not been predicted yet. */
  born: Float64Array;
  passes: number;
  /** When each user and item last had a rating, as a count of all ratings accepted by then. */
  lastSeen: { users: Float64Array; items: Float64Array };
}

/** A consistent snapshot of all factors, the window of ratings, and the stream positions that they cover. */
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

/** Reads the newest undamaged checkpoint. */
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
      log.warn(`${error.message} Trying an older checkpoint.`);
    }
  }
  throw failure(`Every checkpoint in ${folder.place} is damaged. Use a backup, or remove the folder to start again.`);
}
