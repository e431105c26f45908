import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { ROOT } from './support/cli.js';

/** Imports point down this list, never up. Other files directly in src/ are the last layer. */
const LAYERS = [
  ['cli', 'library', 'index.ts'],
  ['pipeline'],
  ['serving', 'solvers', 'sources', 'telemetry', 'workers'],
  ['shards', 'rpc', 'storage'],
  ['formats', 'features', 'models', 'optimizers', 'evaluation', 'config'],
  ['kernel'],
  ['.'],
];
const PURE = LAYERS[4];
const EFFECTS = /^node:(fs|net|http|https|worker_threads|child_process|timers|os)\b|waiting\.js$/;

const folderOf = (file) => (file === 'index.ts' ? file : dirname(file).split('/')[0]);
const layerOf = (file) => LAYERS.findIndex((folders) => folders.includes(folderOf(file)));

function offences(file, source) {
  if (layerOf(file) < 0) return [`${file} is in no layer`];
  const imports = ts.preProcessFile(source).importedFiles.map(({ fileName }) => fileName);
  const upward = imports.filter(
    (name) => name.startsWith('.') && layerOf(normalize(join(dirname(file), name))) < layerOf(file),
  );
  const effects = [
    ...imports.filter((name) => EFFECTS.test(name)),
    ...(source.match(/Date\.now|performance\.now|process\.\w+/g) ?? []),
  ];
  return [...upward, ...(PURE.includes(folderOf(file)) ? effects : [])].map((name) => `${file} uses ${name}`);
}

test('imports point down the layers, and the pure layer has no I/O, clock or threads', () => {
  const files = readdirSync(join(ROOT, 'src'), { recursive: true }).filter((name) => name.endsWith('.ts'));
  expect(files.length).toBeGreaterThan(50);
  expect(files.flatMap((file) => offences(file, readFileSync(join(ROOT, 'src', file), 'utf8')))).toEqual([]);
});

test('the check finds an upward import, a dynamic one, and I/O in the pure layer', () => {
  expect(
    offences('shards/a.ts', "import type { A } from '../workers/a.js'; await import('../cli/b.js');"),
  ).toHaveLength(2);
  expect(offences('models/a.ts', "import fs from 'node:fs'; Date.now();")).toHaveLength(2);
});
