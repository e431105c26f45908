import { execFileSync } from 'node:child_process';
import { copyFileSync, cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, scratch } from '../support/cli.js';

const DIST = join(ROOT, 'dist');
const node = (...args) => execFileSync(process.execPath, args, { encoding: 'utf8' }).trim();

/** A module that prints, for each script that a thread compiles, whether V8 refused its bytecode. */
const SPY = `
  const vm = require('node:vm');
  const { writeSync } = require('node:fs');
  const { basename } = require('node:path');
  vm.Script = class extends vm.Script {
    constructor(source, options) {
      super(source, options);
      writeSync(1, basename(options.filename) + ' refused: ' + this.cachedDataRejected + '\\n');
    }
  };
`;

function refusalsInTraining(...nodeFlags) {
  const folder = scratch();
  const data = folder('rows.vw', '1 |a x\n-1 |a y\n'.repeat(5));
  const command = [join(DIST, 'freshet.js'), 'train', data, '--workers', '1', '--log-level', 'silent'];
  const output = node(...nodeFlags, '--require', folder('spy.cjs', SPY), ...command);
  expect(output).toContain('Learned 10 examples');
  return output.match(/^.* refused: .*$/gm).sort();
}

test('the CLI and its threads run from bytecode, and the shard that started in advance is the one used', () => {
  expect(refusalsInTraining()).toEqual([
    'freshet.bundle.js refused: false',
    'shard.bundle.js refused: false',
    'workers.bundle.js refused: false',
  ]);
});

test('under other V8 flags they run from source', () => {
  expect(refusalsInTraining('--max-old-space-size=500')).toContain('workers.bundle.js refused: true');
});

test('a release of Node that has no bytecode runs the source', () => {
  const folder = scratch();
  for (const name of ['freshet.js', 'freshet.bundle.js', 'package.json']) copyFileSync(join(DIST, name), folder(name));
  expect(node(folder('freshet.js'), '--version')).toBe(node(join(DIST, 'freshet.js'), '--version'));
});

test('learning from a file loads no installed library, since each would delay every thread', () => {
  const folder = scratch();
  for (const name of ['dist', 'package.json']) cpSync(join(ROOT, name), folder(name), { recursive: true });
  const summary = node(folder('dist/freshet.js'), 'train', join(ROOT, 'fixtures/clicks.csv'), '--json');
  expect(JSON.parse(summary).examples).toBeGreaterThan(0);
});
