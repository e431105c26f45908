import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { fixture, scratch, start, succeed } from '../support/cli.js';
import { snippet } from '../support/docs.js';
import { startBroker } from '../support/kafka/broker.mjs';
import { service } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { startPrometheus } from '../support/prometheus.js';
import { deployed, network, predict, stopCleanly, whileRunning } from './machines.js';

const resolve = (envFile) =>
  start(['--file', deployed('compose/compose.yaml'), '--env-file', envFile, 'config', '--format', 'json'], {
    program: 'docker-compose',
  }).exited;

async function simulatedClicks(count) {
  const file = scratch()('clicks.jsonl');
  await succeed(['produce', '--simulate', '--examples', count, '--format', 'json', '--out', file]);
  return readFileSync(file, 'utf8')
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
}

/** The services as Compose itself resolves them, with the secrets that the documented command makes. */
async function resolvedServices() {
  const folder = scratch();
  const making = snippet('deploy.md', 'Compose', 'sh').match(/^for .*\.env$/m)[0];
  await succeed(['-ec', making], { program: 'sh', cwd: folder('.') });
  const { code, stdout, stderr } = await resolve(folder('.env'));
  expect([code, stderr]).toEqual([0, '']);
  return JSON.parse(stdout).services;
}

test('Compose accepts the stack only with its secrets, and publishes ports on loopback alone', async (context) => {
  needs(context, 'docker-compose', 'openssl');
  const { code, stderr } = await resolve(scratch()('empty', ''));
  expect(code).not.toBe(0);
  expect(stderr).toContain('in .env, as docs/deploy.md shows');
  const services = Object.values(await resolvedServices());
  expect(new Set(services.flatMap(({ ports = [] }) => ports.map((port) => port.host_ip)))).toEqual(
    new Set(['127.0.0.1']),
  );
  const bound = services.flatMap(({ volumes = [] }) => volumes.filter(({ type }) => type === 'bind'));
  expect(bound.filter(({ source }) => !existsSync(source))).toEqual([]);
});

test('Grafana is provisioned with the stack’s Prometheus and the dashboard', async (context) => {
  needs(context, 'docker-compose', 'openssl');
  const { grafana, prometheus } = await resolvedServices();
  const inside = (path) => {
    const { source, target } = grafana.volumes.find((volume) => path.startsWith(volume.target));
    return parse(readFileSync(path.replace(target, source), 'utf8'));
  };
  const [{ url }] = inside('/etc/grafana/provisioning/datasources/prometheus.yaml').datasources;
  expect(grafana.environment[url.slice(1)]).toBe(`http://prometheus:${prometheus.ports[0].target}`);
  const [{ options }] = inside('/etc/grafana/provisioning/dashboards/freshet.yaml').providers;
  expect(inside(`${options.path}/freshet.json`).uid).toBe('freshet');
  expect(inside(grafana.environment.GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH).uid).toBe('freshet');
});

/** A pipeline with what the stack leaves off: held-out rows, a baseline, a challenger, a guard and a published file. */
function startOtherPipeline(address) {
  const settings = {
    name: 'other',
    source: { simulate: { rate: 200 } },
    training: { workers: 1 },
    input: { derive: { old: 'f1 < "8" ? 0.2 : 0.3' } },
    evaluation: { baseline: 'old', top: [0.1], heldOut: { files: [fixture('clicks.csv')], every: '4s' } },
    challengers: { plain: { model: { bias: false } } },
    guard: { maxLoss: 100, windowExamples: 1000 },
    publish: { file: 'model', every: '2s' },
    serving: { model: 'model' },
    http: { listen: address },
  };
  return service(scratch()('pipeline.yaml', settings));
}

/** A label join whose last examples still wait for their outcomes. */
async function startJoin(brokers, address) {
  const send = (topic, ...more) =>
    succeed([
      'produce',
      fixture(`outcomes/${topic}.jsonl`),
      '--brokers',
      brokers,
      '--topic',
      topic,
      '--partitions',
      1,
      ...more,
    ]);
  await send('shown');
  await send('clicked', '--examples', 50);
  const settings = {
    name: 'joined',
    source: { kafka: { brokers, topic: 'shown' } },
    outcomes: { source: { kafka: { topic: 'clicked' } }, key: 'id', time: 'ts', wait: '10m' },
    training: { workers: 1 },
    http: { listen: address },
  };
  return service(scratch()('pipeline.yaml', settings));
}

/** Each query of the dashboard, as Grafana would send it for a pipeline. */
const dashboardQueries = (pipeline) =>
  JSON.parse(readFileSync(deployed('grafana/dashboards/freshet.json'), 'utf8'))
    .panels.flatMap(({ targets = [] }) => targets)
    // The stack's pipelines all predict clicks, so they have no figures of the regression losses.
    .filter(({ expr }) => !/deviance|pinball|coverage/.test(expr))
    .map(({ expr }) => expr.replaceAll('$__rate_interval', '20s'))
    .map((expr) => (expr.includes('freshet_join_') ? expr.replaceAll('$pipeline', 'joined') : expr))
    .map((expr) =>
      expr.replaceAll(
        '$pipeline',
        /held_out|baseline|top_|model_(age|champion|keys)|difference|compared|guard|drifts/.test(expr)
          ? 'other'
          : pipeline,
      ),
    );

test('the stack’s commands learn and serve, fill every panel, and raise an alert for a lost shard', {
  timeout: 240_000,
}, async (context) => {
  needs(context, 'docker-compose', 'openssl', 'own broker', 'prometheus');
  const services = await resolvedServices();
  const replicasOf = (name) =>
    Array.from({ length: services[name].deploy?.replicas ?? 1 }, (_, at) => (at ? `${name}-${at}` : name));
  const { addressOf, machine } = network([...Object.keys(services).flatMap(replicasOf), 'other', 'joined']);
  function container(name, host = name) {
    const self = machine(host);
    const { command, environment = {}, volumes = [], healthcheck } = services[name];
    const paths = volumes.map(({ type, source, target }) => self.mount(target, type === 'bind' ? source : undefined));
    const check = healthcheck?.test.slice(1);
    const isHealthy = async () =>
      (await start(check.slice(1).map(self.translate), { program: check[0] }).exited).code === 0;
    return { ...self, paths, isHealthy, up: () => Object.assign(self.run(command, environment), { isHealthy }) };
  }

  // The image turns each KAFKA_SOME_NAME into the property some.name.
  const variables = Object.entries(container('kafka').translateAll(services.kafka.environment));
  const properties = variables.map(([name, value]) => [name.slice(6).toLowerCase().replaceAll('_', '.'), value]);
  const shardContainers = ['shard-0', 'shard-1'].map((name) => container(name));
  expect(await shardContainers[0].isHealthy()).toBe(false);
  const shards = shardContainers.map((one) => one.up());
  const broker = await startBroker({ properties: Object.fromEntries(properties) });
  onTestFinished(() => broker.close());
  const created = await container('topic').up().exited;
  expect(created.code, created.stderr).toBe(0);
  const [producer, server] = ['producer', 'server'].map((name) => container(name).up());
  const trainers = replicasOf('trainer').map((host) => container('trainer', host).up());
  const other = startOtherPipeline(`${addressOf('other')}:9464`);
  const joined = await startJoin(`${addressOf('kafka')}:9092`, `${addressOf('joined')}:9464`);
  const processes = [...shards, producer, server, ...trainers, other, joined];

  // Docker's name server is what finds the replicas, so they are listed in its place.
  const prometheus = container('prometheus');
  const settings = parse(readFileSync(prometheus.paths[0], 'utf8'));
  settings.scrape_configs = settings.scrape_configs.map(({ dns_sd_configs: [{ names, port }], ...job }) => {
    const targets = [...names.flatMap(replicasOf), 'other', 'joined'].map((host) => `${addressOf(host)}:${port}`);
    return { ...job, static_configs: [{ targets }] };
  });
  writeFileSync(prometheus.paths[0], JSON.stringify(settings));
  const query = startPrometheus(services.prometheus.command.map(prometheus.translate));

  const api = `${addressOf('server')}:${services.server.ports[0].target}`;
  const { instances } = JSON.parse(/-d '(.*)'/.exec(snippet('deploy.md', 'Compose', 'sh'))[1]);
  const ask = (records) => predict(api, records, services.server.environment.FRESHET_API_TOKEN);
  await whileRunning(processes, 'a prediction', async () => (await ask(instances)).ok);
  expect((await predict(api, instances)).status).toBe(401);
  for (const one of [...shards, server, ...trainers]) await whileRunning(processes, 'health', one.isHealthy);

  // The panels of data health need requests that have values, and one of them is empty until a column differs.
  const clicks = (await simulatedClicks(100)).map(({ f5, ...others }) => ({ ...others, renamed: f5 }));
  let empty = dashboardQueries('clicks');
  expect(empty.length).toBeGreaterThan(30);
  await whileRunning(
    processes,
    () => `data for:\n${empty.join('\n')}`,
    async () => {
      await ask(clicks);
      while (empty.length > 0 && (await query(empty[0])).some(({ value }) => Number.isFinite(value)))
        empty = empty.slice(1);
      return empty.length === 0;
    },
  );
  expect(await query('freshet_request_column_differs')).toMatchObject([{ labels: { column: 'f5', reason: 'absent' } }]);
  expect(
    (await query('count by (pipeline) (freshet_serving_ready)')).map(({ labels }) => labels.pipeline).sort(),
  ).toEqual(['clicks', 'joined', 'other']);
  expect(await query('count(freshet_examples_total{pipeline="clicks"} > 0)')).toMatchObject([{ value: 2 }]);

  const isPending = async (name) => (await query(`ALERTS{alertname="${name}",pipeline="clicks"}`)).length > 0;
  await whileRunning(processes, 'calm', async () => !(await isPending('FreshetShardDown')));
  await shards[1].stop('SIGKILL');
  const others = processes.filter((one) => one !== shards[1]);
  await whileRunning(others, 'the alert', () => isPending('FreshetShardDown'));
  const down = () => query('min by (shard) (freshet_shard_up{pipeline="clicks"}) == 0');
  await whileRunning(others, 'a trainer to miss it', async () => (await down()).length > 0);
  expect(await down()).toMatchObject([{ labels: { shard: '1' } }]);
  // The rules' own tests make their series up, so the names are checked here, now that there is a problem to report too.
  for (const name of new Set(readFileSync(deployed('alerts.yml'), 'utf8').match(/(?<![\w:])(freshet|process)_\w+/g)))
    await whileRunning(
      others,
      name,
      async () => (await query(`last_over_time(${name}{job="freshet"}[10m])`)).length > 0,
    );
  await stopCleanly([producer, server, ...trainers]);
  await stopCleanly([shards[0]]);
});
