import { existsSync } from 'node:fs';
import { mkdir, readdir, rm, stat, utimes } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import {
  type FileKind,
  type Frame,
  Frames,
  jsonFrame,
  jsonOf,
  readFrames,
  writeFrames,
} from '../../../base/container.js';
import { bytesOf, floatsOf, wordsOf } from '../../../base/vectors.js';
import type { RecordCounts } from '../../../training/monitoring/totals.js';
import { type BlockColumns, BlockMatrix } from './matrix.js';
import type { BlockPlan } from './plan.js';

/** This is part of the digest in a cache file's name, so raising it makes every older cache unused. */
export const CACHE_LAYOUT = 1;
const CACHE_FILE: FileKind = { magic: 'FRESHETD', version: 1, noun: 'cache file' };
const FILE_NAME = /^darlin-([\da-f]+)-\d+\.bin$/;
const DATA_SETS_KEPT = 3;
const PART_BYTES = 16 << 20;

/** One worker's data after preprocessing. */
export interface CachedData {
  plan: BlockPlan;
  matrix: BlockMatrix;
  names: Uint8Array;
  /** The counts of the worker's whole process. */
  counts: RecordCounts;
}

type CacheHeader = Pick<CachedData, 'plan' | 'counts'> & { rowCount: number };

export const cachePath = (folder: string, digest: string, worker: number): string =>
  join(folder, `darlin-${digest}-${worker}.bin`);

/** Returns the matrix's arrays, in pieces that are small enough to read through a buffer. */
function piecesOf({ rows, offsets, blocks }: BlockMatrix): Uint8Array[] {
  const arrays = [rows, offsets, ...blocks.flatMap(({ entries, values }) => (values ? [entries, values] : [entries]))];
  return arrays
    .map(bytesOf)
    .flatMap((bytes) =>
      Array.from({ length: Math.ceil(bytes.length / PART_BYTES) }, (_, part) =>
        bytes.subarray(part * PART_BYTES, (part + 1) * PART_BYTES),
      ),
    );
}

export async function writeCache(path: string, { plan, matrix, names, counts }: CachedData): Promise<void> {
  const columns = matrix.columns.flatMap(({ keys, counts: rows, largest }) => [
    keys,
    rows,
    largest ?? new Int32Array(0),
  ]);
  const frames = [names, ...columns.map(bytesOf), ...piecesOf(matrix)].map(
    (payload): Frame => ({ kind: Frames.keys, payload }),
  );
  await mkdir(dirname(path), { recursive: true });
  await writeFrames(path, CACHE_FILE, [
    jsonFrame({ plan, counts, rowCount: matrix.rowCount } satisfies CacheHeader),
    ...frames,
  ]);
}

export async function readCache(path: string): Promise<CachedData | undefined> {
  if (!existsSync(path)) return undefined;
  const frames = readFrames(path, CACHE_FILE);
  const next = async (): Promise<Frame> => (await frames.next()).value;
  const copyOfNext = async (): Promise<Uint8Array> => new Uint8Array((await next()).payload);
  try {
    const { plan, counts, rowCount } = jsonOf<CacheHeader>(await next());
    const names = await copyOfNext();
    const columns: BlockColumns[] = [];
    for (const _ of plan.blocks) {
      const keys = await copyOfNext();
      const rows = await copyOfNext();
      const largest = await copyOfNext();
      columns.push({
        keys: wordsOf(keys),
        counts: wordsOf(rows),
        largest: largest.length > 0 ? floatsOf(largest) : undefined,
      });
    }
    const matrix = new BlockMatrix(rowCount, columns);
    for (const piece of piecesOf(matrix)) piece.set((await next()).payload);
    await utimes(path, new Date(), new Date()).catch(() => {});
    return { plan, matrix, names, counts };
  } finally {
    await frames.return(undefined);
  }
}

/** Keeps the files of the few data sets that were used last. */
export async function pruneCache(folder: string): Promise<void> {
  const files: { path: string; digest: string; time: number }[] = [];
  for (const name of await readdir(folder).catch(() => [])) {
    const path = join(folder, name);
    const digest = FILE_NAME.exec(name)?.[1];
    if (digest) files.push({ path, digest, time: (await stat(path).catch(() => undefined))?.mtimeMs ?? 0 });
  }
  const kept = [...new Set(files.sort((a, b) => b.time - a.time).map(({ digest }) => digest))].slice(0, DATA_SETS_KEPT);
  for (const { path, digest } of files) if (!kept.includes(digest)) await rm(path, { force: true });
}
