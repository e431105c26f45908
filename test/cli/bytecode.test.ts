import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, scratch } from '../support/cli.js';

const node = (...args) => execFileSync(process.execPath, args, { cwd: ROOT, encoding: 'utf8' });
const IS_REFUSED = `
  const [text, cachedData] = ['', '.cache'].map((suffix) => fs.readFileSync('dist/bundles/freshet.js' + suffix));
  new vm.Script(String(text), { cachedData }).cachedDataRejected`;

test('Node takes the bytecode of the build, and the program also runs where it is refused', () => {
  expect(node('-p', IS_REFUSED)).toBe('false\n');
  // Any other flag of V8 has the effect of another version.
  expect(node('--no-opt', '-p', IS_REFUSED)).toBe('true\n');
  const trained = node(
    '--no-opt',
    'dist/freshet.js',
    'train',
    join('fixtures', 'clicks.csv'),
    '--json',
    '--log-level',
    'error',
  );
  expect(JSON.parse(trained).progressive.auc).toBeGreaterThan(0.5);
});

test('a library’s bundle is used only while that very version is installed', () => {
  const folder = scratch();
  for (const part of ['dist', 'package.json', 'node_modules/yaml'])
    cpSync(join(ROOT, part), folder(part), { recursive: true });
  for (const name of readdirSync(join(ROOT, 'node_modules')))
    if (name !== 'yaml') symlinkSync(join(ROOT, 'node_modules', name), folder(`node_modules/${name}`));
  const [manifest, main] = ['package.json', 'dist/index.js'].map((name) => folder(`node_modules/yaml/${name}`));
  writeFileSync(main, `${readFileSync(main)}\nconsole.log('the installed yaml');`);
  const pipeline = folder('pipeline.yaml', { source: { files: [join(ROOT, 'fixtures/clicks.csv')] } });
  const check = () => node(folder('dist/freshet.js'), 'check', pipeline, '--log-level', 'error');
  expect(check()).not.toContain('the installed yaml');
  writeFileSync(manifest, JSON.stringify({ ...JSON.parse(readFileSync(manifest, 'utf8')), version: '2.999.0' }));
  expect(check()).toContain('the installed yaml');
});
