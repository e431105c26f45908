import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { failure, messageOf } from '../../base/errors.js';
import { InUse, lockFolder } from '../../base/lock.js';
import { writeAtomically } from '../../base/storage/files.js';
import { areSums, type ScoreSums } from '../../learning/evaluation/sums.js';
import type { Loss } from '../../records/spec.js';

const VERSION = 1;
const MAX_TRAINERS = 256;
const STATE_FILE = 'guard.json';
const OWN_FILE = /^(snapshot-\d+\.model|\.(snapshot-\d+\.model|guard\.json)\.\w+\.tmp)$/;

export interface Snapshot {
  /** Epoch milliseconds. The snapshot's file is named after this time. */
  time: number;
  examples: number;
  generation: number;
}

/** The contents of `guard.json`: what a guard needs after a restart. */
export interface StoredGuardState {
  /** Distinguishes this guard from those of other trainers. */
  id?: string;
  pipeline?: string;
  loss?: Loss;
  usual?: ScoreSums;
  /** The usual levels of early labels, and the hash of the delays that define those. */
  early?: { seed: number; usual?: ScoreSums };
  /** When the live model was last accepted or still settling, in epoch milliseconds. Older scores are not judged. */
  judgesFrom?: number;
  snapshot?: Snapshot;
  hold?: { since: number; reason: string };
}

function isValid({ usual, early, snapshot, hold }: StoredGuardState): boolean {
  const isTime = (time: unknown): boolean => typeof time === 'number' && !Number.isNaN(new Date(time).getTime());
  return (
    (!usual || areSums(usual)) &&
    (!early?.usual || areSums(early.usual)) &&
    (!snapshot || isTime(snapshot.time)) &&
    (!hold || Boolean(snapshot && isTime(hold.since)))
  );
}

async function readState(folder: string): Promise<StoredGuardState> {
  const path = join(folder, STATE_FILE);
  try {
    const { version, ...stored } = JSON.parse(await readFile(path, 'utf8'));
    if (version === VERSION && isValid(stored)) return stored;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return {};
  }
  throw failure(
    `${path} is damaged, or was written by a newer release. To start without the snapshot and the hold, remove the file.`,
  );
}

/** Whether the guard of one of these state folders was holding when it last saved. */
export async function hasHoldIn(stateFolders: string[]): Promise<boolean> {
  const states = await Promise.all(stateFolders.map((folder) => readState(join(folder, 'guard'))));
  return states.some(({ hold }) => hold !== undefined);
}

/**
 * Holds `guard.json` and the snapshots, which are model files. A snapshot takes effect only when `guard.json` names it,
 * so a crash cannot leave the two inconsistent.
 */
export class GuardFolder {
  private constructor(
    readonly path: string,
    readonly close: () => Promise<void>,
  ) {}

  static async open(path: string): Promise<GuardFolder> {
    const lock = await lockFolder(path);
    return new GuardFolder(path, () => lock.close());
  }

  /** Trainers with remote shards may share a state folder, so each takes the first guard folder that is not locked. */
  static async openWithin(stateFolder: string): Promise<GuardFolder> {
    for (let number = 1; ; number++) {
      try {
        return await GuardFolder.open(join(stateFolder, number === 1 ? 'guard' : `guard-${number}`));
      } catch (error) {
        if (!(error instanceof InUse) || number === MAX_TRAINERS) throw error;
      }
    }
  }

  /** The folder is removed when it is closed. */
  static async openTemporary(): Promise<GuardFolder> {
    const temporary = await mkdtemp(join(tmpdir(), 'freshet-guard-')).catch((error: unknown) => {
      throw failure(`The guard has no folder for its snapshots: ${messageOf(error)}. Set guard.dir.`, error);
    });
    return new GuardFolder(temporary, () => rm(temporary, { recursive: true, force: true }));
  }

  pathOf({ time }: Snapshot): string {
    return join(this.path, `snapshot-${time}.model`);
  }

  /** Throws if the file is damaged, since ignoring a stored hold would serve a ruined model. */
  read(): Promise<StoredGuardState> {
    return readState(this.path);
  }

  save(stored: StoredGuardState): Promise<void> {
    const bytes = Buffer.from(JSON.stringify({ version: VERSION, ...stored }));
    return writeAtomically(join(this.path, STATE_FILE), Readable.from([bytes]));
  }

  /** Removes all other snapshots, and any partial files. Call it only while nothing is being written. */
  async keepOnly(snapshot: Snapshot | undefined): Promise<void> {
    for (const name of await readdir(this.path)) {
      const path = join(this.path, name);
      if (OWN_FILE.test(name) && path !== (snapshot && this.pathOf(snapshot))) await rm(path, { force: true });
    }
  }
}
