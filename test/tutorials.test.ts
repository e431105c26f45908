import { chmodSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, scratch, start } from './support/cli.js';
import { readPage } from './support/docs.js';
import { freePort } from './support/kafka/broker.mjs';
import { connect, uniqueName } from './support/kafka/topics.js';
import { needs } from './support/needs.js';
import { PYTHON } from './support/peers.mjs';

const numbersIn = (text, pattern) => Array.from(text.matchAll(pattern), ([, number]) => Number(number));

/**
 * Runs a page's commands in one shell, and checks that the AUCs are those that the page states. `names` replaces the
 * addresses and topics that tests must not share.
 */
async function follow(page, names = {}) {
  const folder = scratch();
  symlinkSync(join(ROOT, 'pipelines'), folder('pipelines'));
  const cli = `#!/bin/sh\nexec '${process.execPath}' '${join(ROOT, 'dist/freshet.js')}' "$@"\n`;
  chmodSync(folder('freshet', cli), 0o755);
  const text = readPage(page);
  let script = Array.from(text.matchAll(/^```sh\n(.*?)^```$/gms), ([, commands]) => commands).join('');
  for (const [name, replacement] of Object.entries(names)) script = script.replaceAll(name, replacement);
  const stoppingItsJobs = `trap 'jobs -p | xargs -r kill' EXIT\n${script}`;
  const env = { PATH: [folder(''), dirname(PYTHON), process.env.PATH].join(':') };
  const run = start(['--norc', '-e', '-o', 'pipefail', '-c', stoppingItsJobs], {
    program: 'bash',
    cwd: folder(''),
    env,
  });
  const { code, stdout, stderr } = await run.exited;
  expect(code, stderr).toBe(0);
  const stated = numbersIn(text, /AUC [a-z ]*about (0\.\d+)/g);
  const printed = numbersIn(stdout, /^Progressive: AUC (0\.\d+)/gm);
  expect(stated).not.toEqual([]);
  for (const [step, auc] of stated.entries()) expect(Math.abs(printed[step] - auc)).toBeLessThan(0.015);
  return stdout;
}

test('clicks with late labels', async (context) => {
  needs(context, 'broker');
  const output = await follow('clicks.md', {
    '127.0.0.1:9092': (await connect()).address,
    '127.0.0.1:9464': `127.0.0.1:${await freePort()}`,
    'ad-impressions': uniqueName('impressions'),
    'ad-clicks': uniqueName('clicks'),
  });
  expect(output).toMatch(/better/);
  expect(output).toMatch(/"predictions":\[0\.\d+\]/);
});

test('fraud with history', async () => {
  expect(await follow('fraud.md')).toMatch(/^0\.\d+$/m);
});

test('moving from Vowpal Wabbit', async (context) => {
  needs(context, 'vw');
  const output = await follow('vowpal-wabbit.md', { '127.0.0.1:9464': `127.0.0.1:${await freePort()}` });
  expect(output).toMatch(/^ +vw +10,000 +0\.5\d+ +0\.7\d+/m);
  expect(output).toMatch(/"predictions":\[0\.\d+\]/);
});
