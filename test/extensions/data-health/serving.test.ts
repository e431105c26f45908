import { expect, test } from 'vitest';
import '../../../src/app/components.js';
import { readModel, writeModel } from '../../../src/learning/model-file.js';
import { asTexts, grpcCall, PREDICT, serve } from '../../serving/support.js';
import { metricValue, scratch, succeed, until } from '../../support/cli.js';
import { readPage } from '../../support/docs.js';
import { needs } from '../../support/needs.js';
import { findingsIn, jsonLines, orders, requestLines, statusWhere } from './support.js';

test('a server of a model file names a renamed and a rescaled column, until callers are mended', async (context) => {
  needs(context, 'grpcurl');
  const folder = scratch();
  const data = folder('orders.jsonl', jsonLines(orders(1)(1500)));
  const train = (...flags) => succeed(['train', data, '--label', 'bought', '--workers', 1, ...flags]);
  await train('--out', folder('model'), '--set', 'model.names=0');
  const server = serve(folder('model'), '--grpc', '127.0.0.1:0', '--set', 'serving.reloadEvery=100ms');

  const broken = requestLines(300, ({ city, price }) => ({ city: undefined, town: city, price: 100 * price }));
  await grpcCall(await server.grpcAddress(), PREDICT, { instances: asTexts(broken) });
  const status = await statusWhere(server, ({ health }) => health.problems.length > 0);
  expect(findingsIn(status)).toEqual({ city: 'absent', price: 'range' });
  const [problem] = status.health.problems;
  expect(status.ready).toBe(true);
  expect(problem).toMatchObject({ code: 'requests_differ', severity: 'warning' });
  expect(problem.cause).toMatch(/"city" has a value in 0% of requests, and in 100% of training.*"price".*"town"/);
  const metrics = await server.metrics();
  expect(metricValue(metrics, 'freshet_problem', `remedy="${problem.remedy}"`)).toBe(1);
  expect(metricValue(metrics, 'freshet_request_column_differs', 'column="city",reason="absent"')).toBe(1);
  expect(metricValue(metrics, 'freshet_request_column_missing_ratio', '"city"')).toBe(1);
  expect(metricValue(metrics, 'freshet_column_missing_ratio', '"city"')).toBe(0);
  const names = [...metrics.matchAll(/^# TYPE (freshet_\w*(column|profiled)\w*)/gm)].map(([, name]) => name);
  expect(names).toHaveLength(8);
  expect(names.filter((name) => !readPage('metrics.md').includes(`\`${name}`))).toEqual([]);

  // A file without a profile is served, and its requests are not judged.
  await writeModel(folder('model'), { ...(await readModel(folder('model'))), sections: undefined });
  const without = await statusWhere(server, ({ dataHealth }) => dataHealth.sampled.training === undefined);
  expect(without.health.problems).toEqual([]);

  await train('--out', folder('model'), '--set', 'model.type=gbdt', '--set', 'model.rounds=3');
  const trees = await statusWhere(server, ({ dataHealth }) => dataHealth.sampled.training === 1500);
  expect(findingsIn(trees)).toEqual({ city: 'absent', price: 'range' });

  const mended = requestLines(400);
  await until('the problem to end', async () => {
    expect((await server.predict(mended)).status).toBe(200);
    return (await server.status()).health.problems.length === 0;
  });
});
