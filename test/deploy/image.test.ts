import { cpSync, mkdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { fixture, ROOT, scratch, succeed } from '../support/cli.js';
import { IS_SOAK } from '../support/soak.js';
import { deployed, layOutImage, stages } from './machines.js';

const [build, image] = stages();
const sourcesOf = (text) => text.split(' ').slice(0, -1);

test('the build is sent just what it copies, and the image runs as a numbered user who is not root', () => {
  const [all, ...exceptions] = readFileSync(deployed('Dockerfile.dockerignore'), 'utf8').trim().split('\n');
  const copied = build.flatMap(([name, text]) => (name === 'COPY' ? sourcesOf(text) : []));
  expect([all, ...exceptions.sort()]).toEqual(['*', ...copied.sort().map((path) => `!${path}`)]);
  expect(Object.fromEntries(image).USER).toMatch(/^[1-9]\d*:[1-9]\d*$/);
});

/** It installs every dependency again, so it is left to `npm run soak`. */
async function buildAndTrain() {
  const folder = scratch();
  const cwd = folder('build');
  mkdirSync(cwd);
  for (const [name, text] of build) {
    if (name === 'RUN') await succeed(['-ec', text], { program: 'sh', cwd });
    if (name !== 'COPY') continue;
    const target = text.split(' ').at(-1);
    for (const source of sourcesOf(text))
      cpSync(join(ROOT, source), join(cwd, target, target.endsWith('/') ? basename(source) : ''), { recursive: true });
  }
  const { entrypoint, env } = layOutImage(folder('image'), cwd);
  const [program, ...args] = [
    ...entrypoint,
    'train',
    fixture('clicks.csv'),
    '--set',
    'http.listen=127.0.0.1:0',
    '--json',
  ];
  expect(JSON.parse(await succeed(args, { program, env }))).toMatchObject({ examples: 2000 });
}

if (IS_SOAK) test('the Dockerfile’s steps, as plain commands, give a Freshet that trains', buildAndTrain, 600_000);
