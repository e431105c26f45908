import { createRequire } from 'node:module';

/** Both package.json and dist/package.json define the two imports used here, so sources and bundles find the same files. */
const requireHere = createRequire(import.meta.url);

/** Returns the absolute path of a file that the build wrote, given its path inside dist/. */
export function builtFile(path: string): string {
  return requireHere.resolve(`#built/${path}`);
}

export function packageVersion(): string {
  return requireHere('#package').version;
}
