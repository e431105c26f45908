// Builds dist/. It finds threads, kernels and browser code by their file names, so a new component needs no change here.
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import ts from 'typescript';
import { bundleBrowserCode, bundleCli, bundleLibrary, bundleThreads, writeLicences } from './bundles.mjs';
import { buildKernels } from './kernels.mjs';

/** Marks the programs as CommonJS, and lets base/package-files.ts find built files from inside a bundle. */
function writeManifest() {
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  const imports = { '#package': './package.json', '#built/*': './*' };
  writeFileSync('dist/package.json', JSON.stringify({ type: 'commonjs', version, imports }));
}

/** The library's public types are fully annotated and import nothing else, so declaring them needs no type check. */
function writeDeclarations() {
  mkdirSync('dist/types/library', { recursive: true });
  writeFileSync('dist/types/package.json', JSON.stringify({ type: 'module' }));
  for (const name of ['index', 'library/types']) {
    const { outputText } = ts.transpileDeclaration(readFileSync(`src/app/${name}.ts`, 'utf8'), {});
    writeFileSync(`dist/types/${name}.d.ts`, outputText);
  }
}

await Promise.all([bundleCli(), bundleThreads(), bundleLibrary(), bundleBrowserCode()]);
await buildKernels();
writeManifest();
writeDeclarations();
writeLicences();
copyFileSync('src/serving/predictor.proto', 'dist/predictor.proto');
