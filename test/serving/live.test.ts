import { loadModel } from 'freshet';
import { expect, test } from 'vitest';
import { metricValue, scratch, start, startShard, until } from '../support/cli.js';
import { needs } from '../support/needs.js';
import {
  asTexts,
  grpcCall,
  grpcurl,
  HEALTH,
  INPUT,
  impressions,
  PATIENT,
  PREDICT,
  serve,
  withClient,
} from './support.js';

test('live shards answer as their published file does; with a shard missing, the answer is an error or says that it is degraded', async (context) => {
  const folder = scratch();
  const shards = await Promise.all([0, 1].map((index) => startShard(index, 2)));
  const pipeline = folder('p.yaml', {
    source: { files: ['-'] },
    input: INPUT,
    training: { workers: 1 },
    shards: shards.map(({ address }) => address),
    publish: { file: 'out/model', every: '100ms' },
    http: { listen: '127.0.0.1:0' },
  });
  const records = impressions(20, { labelled: false });
  const strict = serve(pipeline, '--grpc', '127.0.0.1:0', '--set', 'publish.file=null');
  const lenient = serve(pipeline, '--set', 'serving.onMissingShard=degrade', '--set', 'serving.timeout=2s');
  const trainer = withClient(start(['run', pipeline, ...PATIENT], { input: null }));
  expect(await strict.predict(records)).toMatchObject({
    status: 503,
    error: { message: expect.stringMatching(/learned nothing yet/) },
  });

  trainer.child.stdin.write(`${impressions(3000).join('\n')}\n`);
  const published = await until('all to be published', async () => {
    const model = await loadModel(folder('out/model'));
    return model.version.startsWith('3000-') && model;
  });
  const predictions = await published.predict(records);
  const whole = { status: 200, predictions, model: 'default', version: '3000' };
  const firstWhole = (server) =>
    until('an answer from every shard', async () => {
      const answer = await server.predict(records);
      return answer.version === '3000' && !answer.degraded && answer;
    });
  for (const server of [trainer, strict, lenient]) expect(await firstWhole(server)).toEqual(whole);
  const { explanations } = await strict.post('explain', `{"instances":[${records[0]}]}`);
  expect(explanations).toEqual(await published.explain([records[0]]));

  shards[1].child.kill('SIGSTOP');
  expect(await strict.predict(records, { 'freshet-timeout-ms': '50' })).toMatchObject({
    status: 504,
    error: { code: 'deadline' },
  });
  const degraded = await until('a degraded answer', async () => {
    const answer = await lenient.predict(records);
    return answer.degraded?.missingShards.length === 1 && answer;
  });
  expect(degraded.degraded).toEqual({ missingShards: [1] });
  expect(degraded.predictions).not.toEqual(predictions);
  shards[1].child.kill('SIGCONT');
  expect(await firstWhole(lenient)).toEqual(whole);
  await lenient.stop();

  // The shard comes back without its state, and answers every pull with zeros.
  await trainer.stop('SIGKILL');
  await shards[1].stop('SIGKILL');
  expect(await strict.predict(records)).toMatchObject({
    status: 503,
    error: { message: expect.stringMatching(/^Shard 1 is missing/) },
  });
  await startShard(1, 2, ['--listen', shards[1].address]);
  await until('its emptiness to be seen', async () =>
    /only 0 of 3000/.test((await strict.predict(records)).error.message),
  );
  expect((await fetch(`${await strict.url()}/readyz`)).status).toBe(503);
  expect(metricValue(await strict.metrics(), 'freshet_serving_missing_shards')).toBe(1);

  needs(context, 'grpcurl');
  const address = await strict.grpcAddress();
  expect(await grpcCall(address, HEALTH)).toEqual({ status: 'NOT_SERVING' });
  expect((await grpcurl(address, PREDICT, { instances: asTexts(records) })).stderr).toMatch(
    /Unavailable.*Shard 1 is missing/s,
  );
});
