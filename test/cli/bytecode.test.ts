import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/cli.js';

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
