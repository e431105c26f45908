import { FreshetError, failure, messageOf, usageError } from '../../../base/errors.js';

/** A file that may be valid, but cannot be read. The message continues a sentence that starts with the file's name. */
export class Unsupported extends Error {
  constructor(problem: string, remedy: string) {
    super(`${problem}. ${remedy}.`);
  }
}

/** Names the file in an error. Any error from decoding, the library's included, means that the file is damaged. */
export function errorInFile(name: string, error: unknown): Error {
  if (error instanceof FreshetError) return error;
  if (error instanceof Unsupported) return usageError(`${name} ${error.message}`, error);
  const isFromSystem = (error as NodeJS.ErrnoException).syscall !== undefined;
  const problem = isFromSystem ? 'cannot be read' : 'is a Parquet file that is cut off or damaged';
  return failure(`${name} ${problem}: ${messageOf(error)}. Check the file, or copy it again.`, error);
}
