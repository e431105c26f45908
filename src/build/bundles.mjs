// Bundles the TypeScript, because loading hundreds of small modules takes longer than learning from a small file.
import { chmodSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { build } from 'esbuild';
import { globSync } from 'tinyglobby';
import { writeBundle } from './bytecode.mjs';

const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
/**
 * Most runs load these libraries but use little of each. hyparquet is here because it is only an ES module, which the
 * first releases of Node 22 cannot require. All others are loaded as installed.
 */
const BUNDLED = ['rxjs', 'zod', 'commander', 'bytes', 'ms', 'fastest-levenshtein', 'hyparquet'];
/** Libraries that reach a bundle through RxJS or through browser code. */
const BUNDLED_INDIRECTLY = ['tslib', 'chart.js', '@kurkle/color'];

function bundleForNode(options) {
  return build({
    outdir: 'dist',
    bundle: true,
    platform: 'neutral',
    target: 'node20',
    conditions: ['es2015'],
    mainFields: ['module', 'main'],
    external: ['node:*', ...Object.keys(dependencies).filter((name) => !BUNDLED.includes(name))],
    logLevel: 'warning',
    ...options,
  });
}

/** Node loads one CommonJS file faster than it loads ES modules. */
const COMMON_JS = { format: 'cjs', define: { 'import.meta.url': 'bundleUrl' } };

/** Generated messages import this library as a program starts, but most runs never encode one. */
const wireLibraryOnDemand = {
  name: 'wire-library-on-demand',
  setup(plugin) {
    plugin.onResolve({ filter: /^@bufbuild\/protobuf\/wire$/, namespace: 'file' }, ({ path }) => ({
      path,
      namespace: 'on-demand',
    }));
    plugin.onLoad({ filter: /./, namespace: 'on-demand' }, ({ path }) => ({
      contents: `let library;
        const load = () => (library ??= require('${path}'));
        module.exports = {
          get BinaryReader() { return load().BinaryReader; },
          get BinaryWriter() { return load().BinaryWriter; },
        };`,
    }));
  },
};

/** Writes each entry point as a copy of runtime/launch.ts, with the bundle and the bytecode that it runs. */
async function bundlePrograms(options) {
  const plugins = [wireLibraryOnDemand, ...(options.plugins ?? [])];
  const { outputFiles } = await bundleForNode({ ...COMMON_JS, ...options, plugins, write: false });
  await bundleForNode({
    ...COMMON_JS,
    entryPoints: Object.keys(options.entryPoints).map((out) => ({ in: 'src/runtime/launch.ts', out })),
    banner: { js: "#!/usr/bin/env node\nconst bundleUrl = require('node:url').pathToFileURL(__filename).href;" },
  });
  for (const { path, text } of outputFiles) writeBundle(path, text);
}

export async function bundleCli() {
  await bundlePrograms({ entryPoints: { freshet: 'src/app/cli/main.ts' } });
  chmodSync('dist/freshet.js', 0o755);
}

/**
 * Only the main thread uses a component's settings, and the code that its index.ts imports on demand. Leaving both out
 * of a thread's bundle saves that thread from parsing most of the program.
 */
const withoutMainThreadCode = {
  name: 'without-main-thread-code',
  setup(plugin) {
    plugin.onResolve({ filter: /^\./ }, ({ importer, path, kind }) => {
      const isForMainThread = kind === 'dynamic-import' || path === './settings.js';
      if (basename(importer) !== 'index.ts' || !isForMainThread) return undefined;
      return { path: 'main-thread-code', namespace: 'omitted' };
    });
    plugin.onLoad({ filter: /./, namespace: 'omitted' }, () => ({ contents: 'module.exports = {};' }));
  },
};

/** Bundles each thread.ts as dist/threads/FOLDER.js. A thread registers the components before its own code runs. */
export function bundleThreads() {
  const entries = globSync('src/**/thread.ts').map((path) => [`threads/${basename(dirname(path))}`, path]);
  return bundlePrograms({
    entryPoints: Object.fromEntries(entries),
    inject: ['src/app/components.ts'],
    plugins: [withoutMainThreadCode],
  });
}

export function bundleLibrary() {
  return bundleForNode({
    entryPoints: ['src/app/index.ts'],
    outExtension: { '.js': '.mjs' },
    splitting: true,
    format: 'esm',
    // Bundled CommonJS libraries load Node's own modules with require().
    banner: {
      js: "import { createRequire as requireFor } from 'node:module'; const require = requireFor(import.meta.url);",
    },
  });
}

/** Bundles each extension's browser/ folder into dist/browser/EXTENSION/. */
export async function bundleBrowserCode() {
  for (const folder of globSync('src/extensions/*/browser/main.ts').map(dirname)) {
    await build({
      entryPoints: globSync(`${folder}/{*main.ts,*.css,*.html,*.svg}`),
      outdir: `dist/browser/${basename(dirname(folder))}`,
      loader: { '.html': 'copy', '.svg': 'copy' },
      bundle: true,
      minify: true,
      format: 'esm',
      target: 'es2022',
      logLevel: 'warning',
    });
  }
}

function licenceOf(library) {
  const file = readdirSync(`node_modules/${library}`).find((entry) => /^licen[sc]e/i.test(entry));
  return `${library}\n\n${readFileSync(`node_modules/${library}/${file}`, 'utf8')}`;
}

export function writeLicences() {
  writeFileSync('dist/BUNDLED-LICENSES.txt', [...BUNDLED, ...BUNDLED_INDIRECTLY].map(licenceOf).join('\n\n'));
}
