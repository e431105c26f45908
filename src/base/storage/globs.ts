import picomatch from 'picomatch';

/* The rules for globs and folders, which are the same on a disk and on S3. */

const WILDCARD = /[*?[{]/;

/** Spark, Hive and Hadoop give such names to their markers, their checksums and their unfinished output. */
export const isHiddenName = (name: string): boolean => /^[_.]/.test(name) && name !== '..';

export const hasWildcard = (pattern: string): boolean => WILDCARD.test(pattern);

/** Only the usual wildcards are special, so that a folder such as "files (copy)" is taken as it is written. */
export const withPlainParentheses = (pattern: string): string => pattern.replace(/[()]/g, '\\$&');

export const matcherOf = (glob: string): ((path: string) => boolean) =>
  picomatch(withPlainParentheses(glob), { dot: true, nonegate: true, posix: true, flags: 's' });

export interface GlobParts {
  /** All that comes before the first wildcard. */
  prefix: string;
  /** The whole folders of the prefix, with their last slash. */
  folder: string;
  /** The pattern below that folder. */
  glob: string;
}

export function splitGlob(pattern: string): GlobParts {
  // A backslash escapes a wildcard, and is no part of the name.
  const [prefix] = pattern.split(WILDCARD, 1)[0].split('\\', 1);
  const folder = prefix.slice(0, prefix.lastIndexOf('/') + 1);
  return { prefix, folder, glob: pattern.slice(folder.length) };
}

/** Returns a test of whether a path has no hidden name, other than one that the glob asks for, as "_*.csv" does. */
export function visibilityUnder(glob: string): (relativePath: string) => boolean {
  const askedFor = glob.split('/').filter(isHiddenName).map(matcherOf);
  const isVisible = (name: string): boolean => !isHiddenName(name) || askedFor.some((matches) => matches(name));
  return (relativePath) => relativePath.split('/').every(isVisible);
}
