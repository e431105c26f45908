import { createRequire } from 'node:module';

/** This file lies one folder below package.json, as a source and in a bundle. */
const fromRoot = createRequire(new URL('../package.json', import.meta.url));

/** The path of a file of this package, by its name under "imports" in package.json. */
export const packageFile = (name: `#${string}`): string => fromRoot.resolve(name);

export const packageVersion = (): string => fromRoot('#package').version;
