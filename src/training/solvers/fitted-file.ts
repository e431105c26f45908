import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { shardFoldersIn } from '../../parameter-server/checkpoints/folder.js';

/* A solver keeps no checkpoints of shards. Its state folder holds its model as a model file. */

export const fittedPathIn = (folder: string): string => join(folder, 'fitted.model');

/** While a lost window fills again, the fit from before the loss is kept here, and is served. */
export const lastGoodPathIn = (folder: string): string => join(folder, 'last-good.model');

/** Returns the file of the model that a solver serves, if the paths are one solver's state folder. */
export function fittedFileOf(paths: string[]): string | undefined {
  const [folder] = paths;
  if (paths.length !== 1) return undefined;
  const file = [fittedPathIn(folder), lastGoodPathIn(folder)].find((path) => existsSync(path));
  return file !== undefined && shardFoldersIn(folder).length === 0 ? file : undefined;
}
