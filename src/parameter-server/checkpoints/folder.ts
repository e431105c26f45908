import { readdirSync } from 'node:fs';
import { copyFile, link, mkdir, open, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { type FileKind, type Frame, readFrames, writeFrames } from '../../base/container.js';
import { failure, messageOf, usageError } from '../../base/errors.js';
import type { Lock } from '../../base/lock.js';
import { openForReading } from '../../base/storage/files.js';
import { commitFile, temporaryName } from '../../base/storage/local-writing.js';
import { joinPath, requireLocal } from '../../base/storage/paths.js';
import { keptName, keptTimes, timesToRetain } from './history-policy.js';
import type { HistoryConfig } from './history-settings.js';

const CHECKPOINT: FileKind = { magic: 'FRESHETC', version: 4, noun: 'checkpoint' };
const CHECKPOINT_NAME = /^checkpoint-(\d{10})(-aligned)?\.bin$/;
const UPLOAD_FILE = '.upload.tmp';
const HISTORY_FOLDER = 'history';
const HISTORY_DRAFT_FILE = '.checkpoint-kept.tmp';
const PAUSE_FILE = 'paused';
export const PART_BYTES = 4 << 20;

/** Where one shard keeps its checkpoints. */
export interface CheckpointStore {
  readonly place: string;
  /** Whether it holds no checkpoint. */
  isEmpty(): boolean;
  /** Newest first. */
  list(): Promise<string[]>;
  read(name: string): AsyncIterable<Frame>;
  /** The checkpoint is durable when this resolves. Only the newest `keep` and the newest aligned one then remain. */
  write(frames: Iterable<Frame>, isAligned: boolean, keep: number): Promise<void>;
  verify(name: string): Promise<void>;
  /** Adds the newest aligned checkpoint to the history under a time, and drops those that the limits no longer keep. */
  keep(time: number, limits: HistoryConfig): Promise<void>;
  /** Returns the history, oldest first: for each time, the name to pass to `read`. */
  kept(): Map<number, string>;
  /** Takes a damaged checkpoint out of the list. */
  setAside(name: string): Promise<void>;
  readPart(name: string, offset: number): Promise<Uint8Array>;
  /** Collects a checkpoint that arrives in parts, and returns the name to read it by. */
  writePart(offset: number, data: Uint8Array): Promise<string>;
  /** Makes the collected checkpoint the newest. */
  adoptParts(): Promise<void>;
  /** A pause is stored beside the checkpoints, not in them, so that a rollback does not end it. */
  isPaused(): Promise<boolean>;
  setPaused(isPaused: boolean): Promise<void>;
}

export const isCheckpointName = (name: string): boolean => CHECKPOINT_NAME.test(name);
export const isAlignedName = (name: string): boolean => name.includes('-aligned');

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

export const holdsCheckpoints = (folder: string): boolean => namesIn(folder).some(isCheckpointName);
export const shardFolder = (root: string, index: number): string => joinPath(root, `shard-${index}`);

/** Returns the state folder itself if it holds checkpoints, or else its `shard-N` folders that do. */
export function shardFoldersIn(root: string): string[] {
  if (holdsCheckpoints(root)) return [root];
  return namesIn(root)
    .filter((name) => /^shard-\d+$/.test(name))
    .map((name) => join(root, name))
    .filter(holdsCheckpoints);
}

/** Fills a new state folder under a temporary name and then renames it, so that it is never seen incomplete. */
export async function createStateFolder<Result>(
  path: string,
  fill: (draft: string) => Promise<Result>,
): Promise<Result> {
  requireLocal('A state folder', path);
  if (namesIn(path).length > 0) throw usageError(`${path} is not empty. Name a new folder.`);
  const draft = temporaryName(resolve(path));
  try {
    await mkdir(draft, { recursive: true });
    const result = await fill(draft);
    await commitFile(draft, resolve(path));
    return result;
  } catch (error) {
    await rm(draft, { recursive: true, force: true }).catch(() => {});
    throw (error as NodeJS.ErrnoException).syscall
      ? failure(`Cannot write ${path}: ${messageOf(error)}. Check its folder.`, error)
      : error;
  }
}

export class CheckpointFolder implements CheckpointStore {
  constructor(
    readonly place: string,
    private readonly lock?: Lock,
  ) {}

  isEmpty(): boolean {
    return !holdsCheckpoints(this.place);
  }

  async list(): Promise<string[]> {
    return (await readdir(this.place)).filter(isCheckpointName).sort().reverse();
  }

  read(name: string): AsyncIterable<Frame> {
    return readFrames(joinPath(this.place, name), CHECKPOINT);
  }

  /** Reading every frame checks every checksum. */
  async verify(name: string): Promise<void> {
    for await (const _ of this.read(name));
  }

  async write(frames: Iterable<Frame>, isAligned: boolean, keep: number): Promise<void> {
    await this.lock?.ensure();
    await writeFrames(await this.nextPath(isAligned), CHECKPOINT, frames);
    const names = await this.list();
    const newestAligned = names.find(isAlignedName);
    for (const name of names.slice(keep)) if (name !== newestAligned) await rm(join(this.place, name), { force: true });
  }

  /** The history is a subfolder of hard links, so nothing is copied and other readers of checkpoints do not see it. */
  async keep(time: number, limits: HistoryConfig): Promise<void> {
    const newest = join(this.place, (await this.list()).find(isAlignedName) as string);
    const draft = join(this.place, HISTORY_DRAFT_FILE);
    await mkdir(join(this.place, HISTORY_FOLDER), { recursive: true });
    await rm(draft, { force: true });
    // Some file systems have no hard links.
    await link(newest, draft).catch(() => copyFile(newest, draft));
    await commitFile(draft, join(this.place, HISTORY_FOLDER, keptName(time)));
    const kept = this.kept();
    const retained = timesToRetain([...kept.keys()], limits);
    for (const [keptTime, name] of kept) if (!retained.has(keptTime)) await rm(join(this.place, name), { force: true });
  }

  kept(): Map<number, string> {
    const times = keptTimes(namesIn(join(this.place, HISTORY_FOLDER)));
    return new Map(times.map((time) => [time, join(HISTORY_FOLDER, keptName(time))]));
  }

  /** Only the latest damaged file is kept, for inspection. */
  setAside(name: string): Promise<void> {
    return rename(join(this.place, name), join(this.place, 'checkpoint.damaged'));
  }

  /** Removes the temporary files of a process that was killed while writing. The caller holds the folder's lock. */
  async removeLeftovers(): Promise<void> {
    const leftovers = (await readdir(this.place)).filter(
      (name) => name === UPLOAD_FILE || /^\.checkpoint-.*\.tmp$/.test(name),
    );
    for (const name of leftovers) await rm(join(this.place, name), { force: true });
  }

  async readPart(name: string, offset: number): Promise<Uint8Array> {
    const file = await openForReading(joinPath(this.place, name));
    return file.read(offset, PART_BYTES).finally(() => file.close());
  }

  async writePart(offset: number, data: Uint8Array): Promise<string> {
    const file = await open(join(this.place, UPLOAD_FILE), offset === 0 ? 'w' : 'a');
    try {
      await file.writeFile(data);
      await file.sync();
    } finally {
      await file.close();
    }
    return UPLOAD_FILE;
  }

  async adoptParts(): Promise<void> {
    await commitFile(join(this.place, UPLOAD_FILE), await this.nextPath(false));
  }

  async isPaused(): Promise<boolean> {
    return namesIn(this.place).includes(PAUSE_FILE);
  }

  setPaused(isPaused: boolean): Promise<void> {
    const path = join(this.place, PAUSE_FILE);
    return isPaused ? writeFile(path, '', { flush: true }) : rm(path, { force: true });
  }

  private async nextPath(isAligned: boolean): Promise<string> {
    const [newest = ''] = await this.list();
    const sequence = Number(CHECKPOINT_NAME.exec(newest)?.[1] ?? 0) + 1;
    return join(this.place, `checkpoint-${String(sequence).padStart(10, '0')}${isAligned ? '-aligned' : ''}.bin`);
  }
}
