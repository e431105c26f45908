import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter } from 'node:path';
import { expect, test } from 'vitest';
import { freshet, ROOT, scratch, start, weightsOf } from '../support/cli.js';
import { clicks, connect, uniqueName } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { deployed, predict, stopCleanly, whileRunning } from './machines.js';

const UNIT = deployed('systemd/freshet.service');
const setting = (name) => new RegExp(`^${name}=(.*)$`, 'm').exec(readFileSync(UNIT, 'utf8'))[1];

test('systemd has no objection to the unit', async (context) => {
  needs(context, 'systemd-analyze');
  // It only warns of a setting that it does not know.
  expect(await freshet(['verify', UNIT], { program: 'systemd-analyze' })).toMatchObject({
    code: 0,
    stdout: '',
    stderr: '',
  });
});

test('the unit’s command learns, serves, and saves its state on SIGTERM', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  mkdirSync(folder('bin'));
  symlinkSync(`${ROOT}/dist/freshet.js`, folder('bin/freshet'));
  const env = {
    ...Object.fromEntries(
      setting('Environment')
        .split(' ')
        .map((pair) => pair.split('=')),
    ),
    PATH: `${folder('bin')}${delimiter}${process.env.PATH}`,
    STATE_DIRECTORY: folder(setting('StateDirectory')),
  };
  const overrides = {
    KAFKA_BROKERS: kafka.address,
    KAFKA_GROUP: uniqueName('group'),
    KAFKA_TOPIC: await kafka.topicOf(clicks(500)),
    FRESHET_LISTEN: '127.0.0.1:0',
  };
  expect(Object.keys(env)).toEqual(expect.arrayContaining(Object.keys(overrides)));
  const [program, ...args] = setting('ExecStart')
    .split(' ')
    .map((word) => word.replace(/\$\{(\w+)\}/, (_, name) => env[name]).replace(/^\/etc\/freshet/, deployed('systemd')));
  const service = start(args, { program, env: { ...env, ...overrides } });
  await whileRunning([service], 'every example', async () => (await service.status()).examples === 500);
  const address = new URL(await service.url()).host;
  await whileRunning(
    [service],
    'a prediction',
    async () => (await (await predict(address, [{ ad: 'ad0' }])).json()).predictions[0] > 0.7,
  );
  await stopCleanly([service]);
  expect(Math.max(...[...(await weightsOf(env.STATE_DIRECTORY)).values()].map(({ count }) => count))).toBe(500);
});
