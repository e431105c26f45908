import { usageError } from '../../../base/errors.js';
import { openForReading } from '../../../base/storage/files.js';
import type { FileInfo } from '../../../base/storage/storage.js';
import { errorInFile } from './problems.js';

const SIGNATURE_BYTES = 8;

export interface ParquetLocation {
  path: string;
  /** The name to show in messages. */
  name: string;
  /** It is undefined for a pipe. */
  size: number | undefined;
  listed?: FileInfo;
}

/**
 * Whether a file starts as Parquet does, with PAR1, or with PARE if it is encrypted. A table's header may start with the
 * same letters, so a byte that is not text must follow.
 */
export function startsLikeParquet(head: Buffer): boolean {
  const isBinary = (byte: number): boolean => byte < 9 || (byte > 13 && byte < 32);
  return /^PAR[1E]/.test(head.toString('latin1', 0, 4)) && head.subarray(4, SIGNATURE_BYTES).some(isBinary);
}

/** The extension is enough, so that a file which has lost its start is refused, and is not read as text. */
export async function isParquetFile({ path, name, listed }: ParquetLocation): Promise<boolean> {
  if (/\.parquet$/i.test(path)) return true;
  try {
    const file = await openForReading(path, listed);
    return startsLikeParquet(await file.read(0, SIGNATURE_BYTES).finally(() => file.close()));
  } catch (error) {
    throw errorInFile(name, error);
  }
}

export function streamedParquet(name: string): Error {
  return usageError(
    `${name} is a Parquet file in a pipe or inside gzip, and Parquet is read from its end. Save or unpack it to a file.`,
  );
}
