// Bundles the libraries that a service loads at its start, for src/launcher.ts. What they depend on stays outside.
import { createRequire } from 'node:module';
import { build } from 'esbuild';
import { writeBundle } from './bytecode.mjs';

export const PRECOMPILED = ['@grpc/grpc-js', 'kafkajs', 'fastify', 'prom-client', 'yaml'];

/** `imports` are the names that the programs import. It returns each library's version and file. */
export async function writeLibraries(imports) {
  const built = {};
  for (const library of PRECOMPILED) {
    const names = [...new Set(imports)].filter((name) => name === library || name.startsWith(`${library}/`));
    const { version, dependencies = {} } = createRequire(import.meta.url)(`${library}/package.json`);
    const { outputFiles } = await build({
      stdin: {
        contents: `module.exports = { ${names.map((name) => `'${name}': () => require('${name}')`)} };`,
        resolveDir: '.',
      },
      ...{ write: false, bundle: true, platform: 'node', target: 'node20', logLevel: 'warning' },
      external: Object.keys(dependencies),
      // Some of them tell their errors apart by class name, which bundling may otherwise change.
      keepNames: true,
    });
    built[library] = { version, file: `${library.replace(/.*\//, '')}.js` };
    writeBundle(`dist/bundles/${built[library].file}`, outputFiles[0].text);
  }
  return built;
}
