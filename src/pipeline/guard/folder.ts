import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { failure, messageOf } from '../../errors.js';
import { areSums, type Sums } from '../../evaluation/sums.js';
import type { Loss } from '../../features/spec.js';
import { writeAtomically } from '../../storage/container.js';
import { lockFolder } from '../../storage/lock.js';

const VERSION = 1;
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

/** Snapshots are model files. One becomes the good one when `guard.json` names it, so no crash leaves the two at odds. */
export class GuardFolder {
  private constructor(
    readonly place: string,
    readonly close: () => Promise<void>,
  ) {}

  /** Without a place, it lasts as long as the process. */
  static async open(place: string | undefined): Promise<GuardFolder> {
    if (place) return new GuardFolder(place, await lockFolder(place));
    const temporary = await mkdtemp(join(tmpdir(), 'freshet-guard-')).catch((error: unknown) => {
      throw failure(`The guard has no folder for its snapshots: ${messageOf(error)}. Set guard.dir.`, error);
    });
    return new GuardFolder(temporary, () => rm(temporary, { recursive: true, force: true }));
  }

  pathOf({ time }: Snapshot): string {
    return join(this.place, `snapshot-${time}.model`);
  }

  /** It fails rather than forget a hold, and so serve a ruined model. */
  async recall(): Promise<GuardMemory> {
    const path = join(this.place, MEMORY);
    try {
      const { version, ...memory } = JSON.parse(await readFile(path, 'utf8'));
      if (version === VERSION && isSound(memory)) return memory;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') return {};
    }
    throw failure(`${path} is damaged, or of a newer release. To start without its snapshot and its hold, remove it.`);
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
