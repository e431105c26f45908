import { sep } from 'node:path';
import { FreshetError, messageOf, usageError } from '../errors.js';
import { checkWritable, infoOf } from './files.js';
import { absolutePath, isS3, withEndingSlash } from './paths.js';

/** Checks that an output file is writable and is not one of the inputs, so that a command fails before it does any work. */
export async function checkOutput(flag: string, path: string | undefined, inputs: string[] = []): Promise<void> {
  if (path === undefined) return;
  // A writer needs no right to read on S3, so only the name can show that a folder is meant.
  const isFolder = isS3(path) ? path.endsWith('/') : (await infoOf(path))?.kind === 'folder';
  if (isFolder) throw usageError(`${flag} ${path} is a folder. Name a file.`);
  if (inputs.some((input) => absolutePath(input) === absolutePath(path)))
    throw usageError(`${flag} ${path} would overwrite the input. Name another file.`);
  try {
    await checkWritable(path);
  } catch (error) {
    if (error instanceof FreshetError) throw error;
    throw usageError(`${flag} ${path} cannot be written: ${messageOf(error)}. Create its folder first.`, error);
  }
}

/** Also keeps the file out of the folders that are read, where its text would be taken for data, or replace some. */
export async function checkTextOutput(flag: string, path: string | undefined, inputs: string[]): Promise<void> {
  if (path === undefined) return;
  const asFolder = (name: string): string => withEndingSlash(absolutePath(name).replaceAll(sep, '/'));
  await checkOutput(flag, path, inputs);
  const folder = inputs.find((input) => asFolder(path).startsWith(asFolder(input)));
  if (folder) throw usageError(`${flag} ${path} is in ${folder}, which is read as data. Name a file elsewhere.`);
}
