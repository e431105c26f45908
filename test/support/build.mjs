// Builds dist/. The code is bundled because finding and compiling hundreds of small modules took longer than learning
// from a small file does.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import asc from 'assemblyscript/asc';
import { build } from 'esbuild';
import ts from 'typescript';

const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
/** Every run loads these. */
const BUNDLED = ['rxjs', 'zod', 'commander', 'bytes', 'ms', 'fastest-levenshtein'];

await build({
  entryPoints: {
    freshet: 'src/cli/main.ts',
    index: 'src/index.ts',
    'worker-thread': 'src/workers/thread.ts',
    'shard-thread': 'src/shards/thread.ts',
  },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'neutral',
  target: 'node20',
  conditions: ['es2015'],
  mainFields: ['module', 'main'],
  external: ['node:*', ...Object.keys(dependencies).filter((name) => !BUNDLED.includes(name))],
  // Bundled CommonJS asks for Node's own modules with `require`.
  banner: {
    js: "import { createRequire as requireFor } from 'node:module'; const require = requireFor(import.meta.url);",
  },
  logLevel: 'warning',
});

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

const { error } = await asc.main(
  [
    'src/kernel/assembly/index.ts',
    '--outFile',
    'dist/kernel.wasm',
    '-O3',
    '--runtime',
    'stub',
    '--enable',
    'simd',
    // Pages of 64 KiB, up to `end` in memory.ts.
    '--initialMemory',
    '4500',
    '--noAssert',
    // Names for profilers.
    '--debug',
  ],
  { stdout: process.stderr, stderr: process.stderr },
);
if (error) process.exit(1);

const licenceOf = (name) => {
  const file = readdirSync(`node_modules/${name}`).find((entry) => /^licen[sc]e/i.test(entry));
  return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, 'utf8')}`;
};
writeFileSync(
  'dist/BUNDLED-LICENSES.txt',
  [...BUNDLED, 'tslib', 'chart.js', '@kurkle/color'].map(licenceOf).join('\n\n'),
);

// The library's face is fully annotated and imports none of our other types, so it is declared without a type check.
mkdirSync('dist/types/library', { recursive: true });
for (const name of ['index', 'library/types']) {
  const { outputText } = ts.transpileDeclaration(readFileSync(`src/${name}.ts`, 'utf8'), {});
  writeFileSync(`dist/types/${name}.d.ts`, outputText);
}
