import { readdir, realpath, stat } from 'node:fs/promises';
import { join, relative, sep } from 'node:path';
import { glob } from 'tinyglobby';
import { isHiddenName, splitGlob, visibilityUnder, withPlainParentheses } from './globs.js';

/**
 * Returns the regular files at any depth in a folder. A glob would pass over a subfolder that cannot be read, and its
 * rows would be lost without a word. `visited` keeps symbolic links from leading into a folder twice.
 */
export async function pathsUnder(folder: string, visited = new Set<string>()): Promise<string[]> {
  const target = await realpath(folder);
  if (visited.has(target)) return [];
  visited.add(target);
  const found: string[][] = [];
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (isHiddenName(entry.name)) continue;
    const path = join(folder, entry.name);
    const type = entry.isSymbolicLink() ? await stat(path) : entry;
    if (type.isDirectory()) found.push(await pathsUnder(path, visited));
    else if (type.isFile()) found.push([path]);
  }
  return found.flat();
}

/** Returns the absolute paths of the files that match a glob, or else of the files in the folders that match it. */
export async function pathsMatching(pattern: string): Promise<string[]> {
  const parts = splitGlob(pattern);
  const isVisible = visibilityUnder(parts.glob);

  async function matching(onlyDirectories: boolean): Promise<string[]> {
    const options = { absolute: true, expandDirectories: false, onlyDirectories };
    const paths = await glob(withPlainParentheses(pattern), options);
    return paths.filter((path) => isVisible(relative(parts.folder, path).replaceAll(sep, '/')));
  }

  const files = pattern.endsWith('/') ? [] : await matching(false);
  if (files.length > 0) return files;
  const visited = new Set<string>();
  const found: string[][] = [];
  for (const folder of await matching(true)) found.push(await pathsUnder(folder, visited));
  return found.flat();
}
