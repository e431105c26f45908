import { cpSync, mkdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { globSync } from 'tinyglobby';
import { expect, test } from 'vitest';
import { fixture, ROOT, scratch, start, succeed } from '../support/cli.js';
import { IS_SOAK } from '../support/soak.js';
import { deployed, layOutImage, predict, stages } from './machines.js';

const [build, image] = stages();
const sourcesOf = (text) => text.split(' ').slice(0, -1);

/** Compiling the kernels is most of a build. The build takes a cached one only if it is of the same sources and compiler. */
function lendKernels(cwd) {
  for (const kernel of globSync('node_modules/.cache/*.wasm', { cwd: ROOT }))
    cpSync(join(ROOT, kernel), join(cwd, kernel));
}

test('the build is sent just what it copies, and the image runs as a numbered user who is not root', () => {
  const [all, ...exceptions] = readFileSync(deployed('Dockerfile.dockerignore'), 'utf8').trim().split('\n');
  const copied = build.flatMap(([name, text]) => (name === 'COPY' ? sourcesOf(text) : []));
  expect([all, ...exceptions.sort()]).toEqual(['*', ...copied.sort().map((path) => `!${path}`)]);
  expect(Object.fromEntries(image).USER).toMatch(/^[1-9]\d*:[1-9]\d*$/);
});

test('the Dockerfile’s steps, on just the files that it copies, give a Freshet that learns and serves', {
  timeout: 600_000,
}, async () => {
  const folder = scratch();
  const cwd = folder('build');
  mkdirSync(cwd);
  for (const [name, text] of build) {
    if (name === 'RUN') {
      if (!IS_SOAK && text.includes('npm pack')) lendKernels(cwd);
      await succeed(['-ec', text], { program: 'sh', cwd, env: { npm_config_prefer_offline: 'true' } });
    }
    if (name !== 'COPY') continue;
    const target = text.split(' ').at(-1);
    const sources = sourcesOf(text).flatMap((source) =>
      source.includes('*') ? globSync(source, { cwd: ROOT }) : source,
    );
    for (const source of sources)
      cpSync(join(ROOT, source), join(cwd, target, target.endsWith('/') ? basename(source) : ''), { recursive: true });
  }
  const { entrypoint, env } = layOutImage(folder('image'), cwd);
  const [program, ...first] = entrypoint;
  const run = (...args) => start([...first, ...args], { program, env, cwd: folder('.') });

  const shard = run('shard', '--index=0', '--of=1', '--listen=127.0.0.1:0');
  const [, address] = await shard.logged(/listening on ([\d.:]+)/);
  const trained = await run('train', fixture('clicks.csv'), '--shards', address, '--out=model', '--json').exited;
  expect(trained.code, trained.stderr).toBe(0);
  expect(JSON.parse(trained.stdout)).toMatchObject({ examples: 2000 });
  const url = await run('serve', 'model', '--listen=127.0.0.1:0', '--grpc=127.0.0.1:0').url();
  expect((await predict(new URL(url).host, [{ f1: '41a847cc' }])).status).toBe(200);
  expect(await (await fetch(url)).text()).toContain('<html');

  // Some are loaded only for a broker, a codec or a format.
  const home = dirname(dirname(first[0]));
  const { dependencies } = JSON.parse(readFileSync(join(home, 'package.json'), 'utf8'));
  const imports = Object.keys(dependencies).map((name) => `import '${name}';`);
  await succeed(['--input-type=module', '--eval', imports.join('')], { program, cwd: home });
});
