// Builds dist/. The code is bundled because finding and compiling hundreds of small modules took longer than learning
// from a small file does.
import { createHash } from 'node:crypto';
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';

import { basename } from 'node:path';
import { build } from 'esbuild';
import ts from 'typescript';
import { writeBundle } from './bytecode.mjs';
import { withConstants } from './constants.mjs';
import { PRECOMPILED, writeLibraries } from './libraries.mjs';

const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
/** Most runs load these, and little of each. */
const BUNDLED = ['rxjs', 'zod', 'commander', 'bytes', 'ms', 'fastest-levenshtein'];

const COMMON = {
  write: false,
  outdir: 'dist',
  bundle: true,
  platform: 'neutral',
  target: 'node20',
  conditions: ['es2015'],
  mainFields: ['module', 'main'],
  external: ['node:*', ...Object.keys(dependencies).filter((name) => !BUNDLED.includes(name))],
  logLevel: 'warning',
};

// One CommonJS file for each thread: Node takes about 2 ms to load an ES module, on every thread that needs it.
const programs = await build({
  ...COMMON,
  entryPoints: {
    freshet: 'src/cli/main.ts',
    'worker-thread': 'src/workers/thread.ts',
    'shard-thread': 'src/shards/thread.ts',
    'gbdt-thread': 'src/solvers/gbdt/thread.ts',
    'nomad-thread': 'src/solvers/nomad/thread.ts',
    'darlin-thread': 'src/solvers/darlin/thread.ts',
  },
  format: 'cjs',
  metafile: true,
  define: { 'import.meta.url': 'bundleUrl' },
  banner: { js: "'use strict'; const bundleUrl = require('node:url').pathToFileURL(__filename).href;" },
});
mkdirSync('dist/bundles', { recursive: true });
const imports = Object.values(programs.metafile.outputs).flatMap((output) => output.imports.map(({ path }) => path));
const launcher = await build({
  ...COMMON,
  entryPoints: ['src/launcher.ts'],
  format: 'cjs',
  define: { PRECOMPILED: JSON.stringify(await writeLibraries(imports)) },
});

const library = await build({
  ...COMMON,
  entryPoints: ['src/index.ts'],
  outExtension: { '.js': '.mjs' },
  splitting: true,
  format: 'esm',
  // Bundled CommonJS asks for Node's own modules with `require`.
  banner: {
    js: "import { createRequire as requireFor } from 'node:module'; const require = requireFor(import.meta.url);",
  },
});

writeFileSync('dist/package.json', '{ "type": "commonjs" }\n');
for (const { path, text } of library.outputFiles) writeFileSync(path, withConstants(text));
for (const { path, text } of programs.outputFiles) {
  const [shebang = ''] = /^#!.*\n/.exec(text) ?? [];
  writeFileSync(path, shebang + launcher.outputFiles[0].text, { mode: shebang ? 0o755 : 0o644 });
  writeBundle(`dist/bundles/${basename(path)}`, withConstants(text.slice(shebang.length)));
}

await build({
  entryPoints: ['main.ts', 'style.css', 'index.html', 'icon.svg'].map((name) => `src/telemetry/page/${name}`),
  outdir: 'dist/page',
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2022',
  logLevel: 'warning',
});

// Each is a folder of AssemblyScript. `--debug` keeps names for profilers.
const FLAGS = ['-O3', '--runtime', 'stub', '--enable', 'simd', '--noAssert', '--debug'];
const KERNELS = [
  // Pages of 64 KiB, up to `end` in memory.ts.
  { name: 'kernel', folder: 'src/kernel/assembly', flags: ['--initialMemory', '7200'] },
  // Its memories come from kernel/slab.ts.
  { name: 'table', folder: 'src/kernel/assembly/table', flags: ['--importMemory'] },
  // A solver's memory comes from kernel/arena.ts.
  { name: 'gbdt', folder: 'src/kernel/assembly/gbdt', flags: ['--importMemory'] },
  { name: 'darlin', folder: 'src/kernel/assembly/darlin', flags: ['--importMemory'] },
  // Its threads share one memory.
  {
    name: 'nomad',
    folder: 'src/kernel/assembly/nomad',
    flags: ['--importMemory', '--sharedMemory', '--maximumMemory', '65536', '--enable', 'threads'],
  },
];
const compilerVersion = JSON.parse(readFileSync('node_modules/assemblyscript/package.json', 'utf8')).version;
// Compiling them takes most of a build, so each result is kept for as long as its sources and the compiler stay the same.
for (const { name, folder, flags } of KERNELS) {
  const files = readdirSync(folder).filter((file) => file.endsWith('.ts'));
  const compiled = `node_modules/.cache/${name}-${createHash('sha256')
    .update(
      [compilerVersion, ...FLAGS, ...flags, ...files.map((file) => readFileSync(`${folder}/${file}`, 'utf8'))].join(),
    )
    .digest('hex')}.wasm`;
  if (!existsSync(compiled)) {
    const { default: asc } = await import('assemblyscript/asc');
    const streams = { stdout: process.stderr, stderr: process.stderr };
    const { error } = await asc.main([`${folder}/index.ts`, '--outFile', compiled, ...FLAGS, ...flags], streams);
    if (error) process.exit(1);
  }
  copyFileSync(compiled, `dist/${name}.wasm`);
}

const licenceOf = (name) => {
  const file = readdirSync(`node_modules/${name}`).find((entry) => /^licen[sc]e/i.test(entry));
  return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, 'utf8')}`;
};
writeFileSync(
  'dist/BUNDLED-LICENSES.txt',
  [...BUNDLED, ...PRECOMPILED, 'tslib', 'chart.js', '@kurkle/color'].map(licenceOf).join('\n\n'),
);

// The library's face is fully annotated and imports none of our other types, so it is declared without a type check.
mkdirSync('dist/types/library', { recursive: true });
writeFileSync('dist/types/package.json', '{ "type": "module" }\n');
for (const name of ['index', 'library/types']) {
  const { outputText } = ts.transpileDeclaration(readFileSync(`src/${name}.ts`, 'utf8'), {});
  writeFileSync(`dist/types/${name}.d.ts`, outputText);
}
