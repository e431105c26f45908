// Each program in dist/ starts as this file. It runs the bundle of its own name from bundles/, with the bytecode that
// the build has compiled. Another version of Node refuses that, and compiles the text as usual.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, join } from 'node:path';
import { Script } from 'node:vm';

/** From the build: the libraries that have a bundle too, each with its version and its file. */
declare const PRECOMPILED: Record<string, { version: string; file: string } | undefined>;

type Load = (name: string) => unknown;
/** By library, a loader for each of its modules that Freshet imports. Null where the library is loaded as installed. */
const libraries = new Map<string, Record<string, () => unknown> | null>();

function run<Exports>(file: string, load: Load): Exports {
  const filename = join(__dirname, 'bundles', file);
  const script = new Script(readFileSync(filename, 'latin1'), {
    filename,
    cachedData: readFileSync(`${filename}.cache`),
  });
  const own = { exports: {} };
  // A script cannot import by itself.
  script.runInThisContext()(load, own, __filename, async (name: string) =>
    PRECOMPILED[name] ? load(name) : import(name),
  );
  return own.exports as Exports;
}

/** A bundle stands in only for the very version that is installed, so an upgrade of a library always takes effect. */
function loadLibrary(name: string): unknown {
  const library = /^(@[^/]+\/)?[^/]*/.exec(name)?.[0] as string;
  const built = PRECOMPILED[library];
  if (built && !libraries.has(library)) {
    const manifest = require.resolve(`${library}/package.json`);
    libraries.set(
      library,
      require(manifest).version === built.version ? run(built.file, createRequire(manifest)) : null,
    );
  }
  return libraries.get(library)?.[name]() ?? require(name);
}

run(basename(__filename), loadLibrary);
