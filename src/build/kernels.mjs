// Compiles the AssemblyScript kernels. All entry files named NAME.kernel.ts become one module, dist/kernels/NAME.wasm,
// so a component adds functions to a kernel by adding such a file. A line "// asc: FLAGS" in one adds compiler flags.
import { createHash } from 'node:crypto';
import { copyFileSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { globSync } from 'tinyglobby';

/** `--debug` keeps function names for profilers. */
const COMMON_FLAGS = ['-O3', '--runtime', 'stub', '--enable', 'simd', '--noAssert', '--debug'];
const CACHE = 'node_modules/.cache';

const read = (path) => readFileSync(path, 'utf8');
const kernelOf = (entry) => basename(entry, '.kernel.ts');
const flagsOf = (entry) => /^\/\/ asc: (.*)$/m.exec(read(entry))?.[1].split(' ') ?? [];

/** Compiling takes most of a build, so a result is cached until its sources or the compiler change. */
async function compile(name, entries) {
  const flags = [...COMMON_FLAGS, ...entries.flatMap(flagsOf)];
  const sources = globSync(entries.map((entry) => `${dirname(entry)}/*.ts`)).sort();
  const inputs = [read('node_modules/assemblyscript/package.json'), ...flags, ...sources.map(read)];
  const output = `${CACHE}/${name}-${createHash('sha256').update(inputs.join()).digest('hex')}.wasm`;
  if (existsSync(output)) return output;
  const { default: asc } = await import('assemblyscript/asc');
  const streams = { stdout: process.stderr, stderr: process.stderr };
  const { error } = await asc.main([...entries, '--outFile', output, ...flags], streams);
  if (error) throw error;
  return output;
}

export async function buildKernels() {
  const allEntries = globSync('src/**/*.kernel.ts').sort();
  mkdirSync('dist/kernels', { recursive: true });
  for (const name of new Set(allEntries.map(kernelOf))) {
    const entries = allEntries.filter((entry) => kernelOf(entry) === name);
    copyFileSync(await compile(name, entries), `dist/kernels/${name}.wasm`);
  }
}
