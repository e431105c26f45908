import { createRequire } from 'node:module';

/** The path of a file of this package, by its name under "imports" in package.json. */
export const packageFile = (name: `#${string}`): string => createRequire(import.meta.url).resolve(name);
