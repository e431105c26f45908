import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';

const SOURCE = join(import.meta.dirname, '../src');
/** A folder of the core imports only from the folders before it. */
const CORE = ['base', 'runtime', 'records', 'kafka', 'learning', 'parameter-server', 'serving', 'training'];
/** Each subfolder of these is one component. A component imports the core, and never another component. */
const COMPONENT_KINDS = ['models', 'optimizers', 'connectors', 'extensions'];
const COMPONENT_LIST = 'app/components.ts';

const sources = new Map(
  readdirSync(SOURCE, { recursive: true })
    .filter((path) => /\.(ts|mjs)$/.test(path))
    .map((path) => [path, readFileSync(join(SOURCE, path), 'utf8')]),
);

const topFolderOf = (path) => path.split('/')[0];
const componentOf = (path) => COMPONENT_KINDS.includes(topFolderOf(path)) && path.split('/', 2).join('/');

/** Static, dynamic and type imports alike. */
const importsIn = (text) => ts.preProcessFile(text).importedFiles.map(({ fileName }) => fileName);

function importedFiles(path, text) {
  return importsIn(text)
    .filter((name) => name.startsWith('.'))
    .map((name) => normalize(join(dirname(path), name)))
    .map((file) => (file.endsWith('.mjs') ? file : `${file.replace(/\.js$/, '')}.ts`));
}

function mayImport(from, to) {
  if (componentOf(to)) return from === COMPONENT_LIST || componentOf(from) === componentOf(to);
  if (!CORE.includes(topFolderOf(to))) return topFolderOf(from) === topFolderOf(to);
  return !CORE.includes(topFolderOf(from)) || CORE.indexOf(topFolderOf(to)) <= CORE.indexOf(topFolderOf(from));
}

function forbiddenImports(files) {
  return [...files].flatMap(([path, text]) =>
    importedFiles(path, text)
      .filter((imported) => !mayImport(path, imported))
      .map((imported) => `${path} imports ${imported}`),
  );
}

/** A depth-first search, which reports one cycle for each import that leads back to a file on its path. */
function importCycles(files) {
  const cycles = [];
  const finished = new Set();
  function visit(path, trail) {
    if (trail.includes(path)) cycles.push([...trail.slice(trail.indexOf(path)), path].join(' > '));
    if (trail.includes(path) || finished.has(path)) return;
    for (const imported of new Set(importedFiles(path, files.get(path) ?? ''))) visit(imported, [...trail, path]);
    finished.add(path);
  }
  for (const path of files.keys()) visit(path, []);
  return cycles;
}

test('every source file is in the core, a component, app or build', () => {
  const known = [...CORE, ...COMPONENT_KINDS, 'app', 'build'];
  expect(sources.size).toBeGreaterThan(300);
  expect([...sources.keys()].filter((path) => !known.includes(topFolderOf(path)))).toEqual([]);
});

test('imports run one way, and only the component list imports a component', () => {
  expect(forbiddenImports(sources)).toEqual([]);
});

test('imports have no cycle', () => {
  expect(importCycles(sources)).toEqual([]);
});

test('only kafka/ imports kafkajs', () => {
  const importers = [...sources].filter(([, text]) => importsIn(text).some((name) => name.startsWith('kafkajs')));
  expect([...new Set(importers.map(([path]) => topFolderOf(path)))]).toEqual(['kafka']);
});

test('the checks find upward, dynamic and type imports, imports between components, and cycles', () => {
  const files = new Map([
    ['records/a.ts', "import type { B } from '../training/b.js'; await import('../models/x/c.js');"],
    ['training/b.ts', "import { a } from '../records/a.js';"],
    ['models/x/c.ts', "import { d } from '../y/d.js'; import { e } from './e.js';"],
    ['app/cli.ts', "import { c } from '../models/x/c.js';"],
    [COMPONENT_LIST, "import { c } from '../models/x/c.js';"],
  ]);
  expect(forbiddenImports(files)).toEqual([
    'records/a.ts imports training/b.ts',
    'records/a.ts imports models/x/c.ts',
    'models/x/c.ts imports models/y/d.ts',
    'app/cli.ts imports models/x/c.ts',
  ]);
  expect(importCycles(files)).toEqual(['records/a.ts > training/b.ts > records/a.ts']);
});
