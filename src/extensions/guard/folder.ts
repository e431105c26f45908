import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { writeAtomically } from '../../base/container.js';
import { failure, messageOf } from '../../base/errors.js';
import { InUse, lockFolder } from '../../base/lock.js';
import { areSums, type Sums } from '../../learning/evaluation/sums.js';
import type { Loss } from '../../records/spec.js';

const VERSION = 1;
const MAX_TRAINERS = 256;
const MEMORY = 'guard.json';
const OWN_FILE = /^(snapshot-\d+\.model|\.(snapshot-\d+\.model|guard\.json)\.\w+\.tmp)$/;

export interface Snapshot {
  /** Epoch milliseconds. It names the file. */
  time: number;
  examples: number;
  generation: number;
}

/** What a guard must know after a restart. */
export interface GuardMemory {
  /** Tells this guard from those of the other trainers. */
  id?: string;
  pipeline?: string;
  loss?: Loss;
  usual?: Sums;
  snapshot?: Snapshot;
  hold?: { since: number; reason: string };
}

function isSound({ usual, snapshot, hold }: GuardMemory): boolean {
  const isTime = (time: unknown): boolean => typeof time === 'number' && !Number.isNaN(new Date(time).getTime());
  return (
    (!usual || areSums(usual)) &&
    (!snapshot || isTime(snapshot.time)) &&
    (!hold || Boolean(snapshot && isTime(hold.since)))
  );
}

async function recall(place: string): Promise<GuardMemory> {
  const path = join(place, MEMORY);
  try {
    const { version, ...memory } = JSON.parse(await readFile(path, 'utf8'));
    if (version === VERSION && isSound(memory)) return memory;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return {};
  }
  throw failure(`${path} is damaged, or of a newer release. To start without its snapshot and its hold, remove it.`);
}

/** Whether the guard of one of these state folders was holding when it last saved. */
export async function hasHoldIn(stateFolders: string[]): Promise<boolean> {
  const memories = await Promise.all(stateFolders.map((folder) => recall(join(folder, 'guard'))));
  return memories.some(({ hold }) => hold !== undefined);
}

/** Snapshots are model files. One becomes the good one when `guard.json` names it, so no crash leaves the two at odds. */
export class GuardFolder {
  private constructor(
    readonly place: string,
    readonly close: () => Promise<void>,
  ) {}

  static async open(place: string): Promise<GuardFolder> {
    const lock = await lockFolder(place);
    return new GuardFolder(place, () => lock.close());
  }

  /** Trainers of shard processes may share a state folder, and then each takes the first guard's folder that is free. */
  static async openWithin(stateFolder: string): Promise<GuardFolder> {
    for (let number = 1; ; number++) {
      try {
        return await GuardFolder.open(join(stateFolder, number === 1 ? 'guard' : `guard-${number}`));
      } catch (error) {
        if (!(error instanceof InUse) || number === MAX_TRAINERS) throw error;
      }
    }
  }

  /** It lasts as long as the process. */
  static async openTemporary(): Promise<GuardFolder> {
    const temporary = await mkdtemp(join(tmpdir(), 'freshet-guard-')).catch((error: unknown) => {
      throw failure(`The guard has no folder for its snapshots: ${messageOf(error)}. Set guard.dir.`, error);
    });
    return new GuardFolder(temporary, () => rm(temporary, { recursive: true, force: true }));
  }

  pathOf({ time }: Snapshot): string {
    return join(this.place, `snapshot-${time}.model`);
  }

  /** It fails rather than forget a hold, and so serve a ruined model. */
  recall(): Promise<GuardMemory> {
    return recall(this.place);
  }

  save(memory: GuardMemory): Promise<void> {
    const bytes = Buffer.from(JSON.stringify({ version: VERSION, ...memory }));
    async function* text(): AsyncIterable<Uint8Array> {
      yield bytes;
    }
    return writeAtomically(join(this.place, MEMORY), text());
  }

  /** Removes other snapshots, and what a killed process left half written. Call it while none is being written. */
  async keepOnly(snapshot: Snapshot | undefined): Promise<void> {
    for (const name of await readdir(this.place)) {
      const path = join(this.place, name);
      if (OWN_FILE.test(name) && path !== (snapshot && this.pathOf(snapshot))) await rm(path, { force: true });
    }
  }
}
