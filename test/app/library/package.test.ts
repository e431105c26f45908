import { execFile } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { withClient } from '../../serving/support.js';
import { fixture, ROOT, scratch, start } from '../../support/cli.js';
import { readPage } from '../../support/docs.js';
import { IS_SOAK } from '../../support/soak.js';

const CONSUMER = `
import { createPipeline, loadModel, type PipelineEvent } from 'freshet';
import { filter } from 'rxjs';

const pipeline = await createPipeline({ source: { files: ['clicks.csv'] }, training: { workers: 1 } });
let examples = 0;
pipeline.events.pipe(filter((event: PipelineEvent) => event.type === 'learned')).subscribe((event) => {
  examples = event.examples;
});
const { join, history } = await pipeline.run({ out: 'own.model' });
examples += (join?.outcomes.matched ?? 0) + (history?.keys ?? 0);
const model = await loadModel('own.model');
const predictions: number[] = await model.predict([{ site: 'news' }]);
// @ts-expect-error: a number is no record.
await model.predict([1]).catch(() => {});
console.log(JSON.stringify({ examples, predictions }));
`;

/** Returns the sample files that the pages' commands name. The page for contributors assumes a clone. */
function samplesInPages() {
  const pages = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md') && name !== 'contributing.md');
  const commands = pages.flatMap((page) => readPage(page).match(/^```sh\n.*?^```$/gms) ?? []).join('\n');
  const named = new Set(commands.match(/\b(fixtures|pipelines)\/[\w./-]+/g));
  return [...named].filter((path) => existsSync(join(ROOT, path)));
}

/** From git, npm installs the build's tools and builds, which takes too long for every run. */
const ORIGINS = IS_SOAK ? ['npm pack', 'a git URL'] : ['npm pack'];

test.each(ORIGINS)(
  'installed elsewhere from %s, the package trains, serves, and is a typed library',
  { timeout: 600_000 },
  async (origin) => {
    const folder = scratch();
    const cwd = folder('');
    const run = async (program, ...args) =>
      (await promisify(execFile)(program, args, { cwd }).catch((error) => expect.fail(`${error}\n${error.stdout}`)))
        .stdout;
    folder('package.json', { type: 'module' });
    folder('clicks.csv', readFileSync(fixture('formats/v1/train.csv')));
    const packed = async () =>
      (await run('npm', 'pack', ROOT, '--ignore-scripts', '--silent')).trim().split('\n').at(-1);
    const from = origin === 'npm pack' ? await packed() : `git+${pathToFileURL(ROOT)}`;
    // With --engine-strict, a dependency that does not support this Node is an error, where a user would see a warning.
    await run('npm', 'install', from, '--engine-strict', '--prefer-offline', '--no-audit', '--no-fund');

    const samples = samplesInPages();
    expect(samples).toContain('pipelines/decisions-client.py');
    expect(samples.filter((path) => !existsSync(folder(`node_modules/freshet/${path}`)))).toEqual([]);

    const bin = folder('node_modules/.bin/freshet');
    await run(bin, 'train', 'clicks.csv', '--workers', '1', '--out', 'clicks.model');
    const server = withClient(
      start(['serve', 'clicks.model', '--listen', '127.0.0.1:0', '--grpc', '127.0.0.1:0'], { program: bin, cwd }),
    );
    const checks = ['--strict', '--module', 'nodenext', '--target', 'es2022', '--skipLibCheck'];
    await run(
      process.execPath,
      join(ROOT, 'node_modules/typescript/bin/tsc'),
      ...checks,
      folder('consumer.ts', CONSUMER),
    );
    const { predictions } = await server.predict(['{"site":"news"}']);
    expect(JSON.parse(await run(process.execPath, 'consumer.js'))).toEqual({ examples: 300, predictions });
    expect((await server.stop()).code).toBe(0);
  },
);
