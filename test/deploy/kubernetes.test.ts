import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { GENERATED, renderManifest } from '../../deploy/kubernetes/generate.mjs';
import { freshet, metricValue, scratch, succeed, weightsOf } from '../support/cli.js';
import { snippet } from '../support/docs.js';
import { clicks, connect, uniqueName } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { deployed, predict, stopCleanly, whileRunning } from './machines.js';
import { cluster, clusterEnv, helmTemplate, isServing, objectsIn } from './pods.js';

const kustomized = () => succeed(['kustomize', deployed('kubernetes')], { program: 'kubectl', env: clusterEnv() });

async function rendered(values, release?) {
  const { code, stdout, stderr } = await helmTemplate(values, release);
  expect(code, stderr).toBe(0);
  return stdout;
}

test('the committed manifests are what the chart gives', (context) => {
  needs(context, 'helm');
  for (const file of GENERATED)
    expect(readFileSync(deployed('kubernetes', file), 'utf8'), 'run "npm run manifests"').toBe(renderManifest(file));
});

test('each service, budget and policy selects the pods of its name and release, and their ports', async (context) => {
  needs(context, 'helm');
  const releases = await Promise.all([
    rendered({ monitoring: { serviceMonitor: true } }),
    rendered({ shards: { embedded: true } }, 'fraud'),
  ]);
  const { ofKind } = objectsIn(releases.join('\n---\n'));
  const workloads = ofKind('Deployment', 'StatefulSet');
  const has = (labels, wanted) => Object.entries(wanted).every(([key, value]) => labels[key] === value);
  const predictors = { freshet: 'freshet-server', 'fraud-freshet': 'fraud-freshet-trainer' };
  for (const { kind, metadata, spec } of ofKind('Service', 'PodDisruptionBudget', 'NetworkPolicy')) {
    const wanted = (spec.podSelector ?? spec.selector).matchLabels ?? spec.selector;
    const chosen = workloads.filter((one) => has(one.spec.template.metadata.labels, wanted));
    expect(
      chosen.map((one) => one.metadata.name),
      kind,
    ).toEqual([predictors[metadata.name] ?? metadata.name]);
    const ports = chosen[0].spec.template.spec.containers[0].ports.flatMap(Object.values);
    for (const { port, targetPort = port } of spec.ports ?? spec.ingress?.[0].ports ?? [])
      expect(ports).toContain(targetPort);
  }
  expect(ofKind('PodDisruptionBudget')).toHaveLength(workloads.length);

  const [{ selector, endpoints }] = ofKind('ServiceMonitor').map(({ spec }) => spec);
  const [{ key, values }] = selector.matchExpressions;
  const scraped = ofKind('Service')
    .filter(({ metadata: { labels } }) => has(labels, selector.matchLabels) && values.includes(labels[key]))
    .filter(({ spec }) => spec.publishNotReadyAddresses && spec.ports.some(({ name }) => name === endpoints[0].port));
  expect(scraped.map(({ metadata }) => metadata.name).sort()).toEqual(['freshet-server', 'freshet-trainer']);
});

test('the chart’s alerts are those of alerts.yml', async (context) => {
  needs(context, 'helm');
  const [rule] = objectsIn(await rendered({ monitoring: { alerts: true } })).ofKind('PrometheusRule');
  expect(rule.spec).toEqual(parse(readFileSync(deployed('alerts.yml'), 'utf8')));
});

test('the chart refuses values that are misspelt, would be lost, or would expose a password', async (context) => {
  needs(context, 'helm');
  const sasl = { mechanism: 'plain', username: 'me', password: 'hunter2' };
  for (const [values, message] of [
    [{ trainers: { replica: 3 } }, /replica/],
    [{ shards: { count: 0 } }, /shards.count/],
    [{ pipeline: { input: { label: true } } }, /input.label/],
    [{ pipeline: { http: { listen: '0.0.0.0:80' } } }, /pipeline\.http\.listen is set by the chart/],
    [{ pipeline: { guard: { maxLoss: 1 } } }, /pipeline\.guard must keep its hold on a volume/],
    [{ pipeline: { source: { kafka: { sasl } } } }, /pipeline\.source\.kafka\.sasl\.password would be stored/],
  ]) {
    const { code, stderr } = await helmTemplate(values);
    expect([code, stderr]).toEqual([1, expect.stringMatching(message)]);
  }
});

/** The secret that the documented command makes. */
function documentedSecret() {
  const [command] = /^.*create secret.*$/m.exec(snippet('deploy.md', 'kubectl', 'sh').replaceAll('\\\n', ''));
  const dryRun = `${command} --dry-run=client --validate=false --output yaml`;
  return succeed(['-ec', dryRun], { program: 'sh', env: clusterEnv() });
}

async function expectLearned(pods, address, token) {
  for (const probe of pods.flatMap(({ probes }) => probes)) await whileRunning(pods, 'a probe', probe);
  await whileRunning(pods, 'a model that knows the ads', async () => {
    const { predictions } = await (await predict(address, [{ ad: 'ad0' }, { ad: 'ad1' }], token)).json();
    return predictions[0] > 0.7 && predictions[1] < 0.3;
  });
  expect((await predict(address, [{}])).status).toBe(401);
}

test('the manifests’ pods pass their probes, learn, and serve only with the secret’s tokens', async (context) => {
  needs(context, 'kubectl', 'openssl', 'broker');
  const [manifests, secret, kafka] = await Promise.all([kustomized(), documentedSecret(), connect()]);
  const objects = objectsIn(`${manifests}\n---\n${secret}`);
  const { secretValue, startShards, startDeployment } = cluster(objects, {
    KAFKA_BROKERS: kafka.address,
    KAFKA_GROUP: uniqueName('group'),
    KAFKA_TOPIC: await kafka.topicOf(clicks(500)),
  });
  const shards = startShards();
  const trainer = startDeployment('freshet-trainer');
  const server = startDeployment('freshet-server');
  const address = server.addressOf(objects.named('Service', 'freshet').spec.ports[0].targetPort);
  await expectLearned([...shards, trainer, server], address, secretValue({ name: 'freshet', key: 'api-token' }));
  for (const pod of [trainer, server]) {
    expect((await predict(pod.addressOf('http'), [{}])).status).toBe(401);
    expect(await (await fetch(`http://${pod.addressOf('admin')}/metrics`)).text()).toContain('pipeline="clicks"');
    expect(await isServing(pod.addressOf('grpc'))).toBe(true);
  }
  const addresses = shards.map((one) => one.addressOf('grpc')).join();
  const stranger = await freshet(['export', addresses, '--out', scratch()('model')]);
  expect([stranger.code > 0, stranger.stderr]).toEqual([true, expect.stringMatching(/token/)]);
  await stopCleanly([trainer, server]);
  await stopCleanly(shards);
});

/** The documented values, on a topic of this test's own. */
async function documentedValues() {
  const kafka = await connect();
  const values = parse(snippet('deploy.md', 'Helm', 'yaml'));
  const topic = await kafka.topicOf(clicks(500));
  Object.assign(values.pipeline.source.kafka, { brokers: [kafka.address], topic, group: uniqueName('group') });
  return values;
}

test('an embedded release learns onto its volume, and takes commands only with the admin token', async (context) => {
  needs(context, 'helm', 'broker');
  const objects = objectsIn(await rendered({ ...(await documentedValues()), shards: { embedded: true } }));
  expect(objects.ofKind('Deployment', 'StatefulSet').map(({ spec }) => [spec.replicas, spec.strategy])).toEqual([
    [1, { type: 'Recreate' }],
  ]);
  const { secretValue, startDeployment } = cluster(objects);
  const tokenOf = (role) => secretValue({ name: 'freshet', key: `${role}-token` });
  const trainer = startDeployment('freshet-trainer');
  await expectLearned([trainer], trainer.addressOf('http'), tokenOf('api'));
  const pause = (role) =>
    freshet(['pause', `http://${trainer.addressOf('admin')}`], { env: { FRESHET_TOKEN: tokenOf(role) } });
  expect((await pause('api')).stderr).toMatch(/401/);
  expect((await pause('admin')).code).toBe(0);
  await stopCleanly([trainer]);
  expect((await weightsOf(trainer.mounts.state)).size).toBeGreaterThan(2);
  expect(readdirSync(trainer.mounts.pipeline)).toEqual(['pipeline.yaml']);
});

/** A secret as cert-manager would make it. */
function certificateSecret(name, host) {
  const folder = scratch();
  const request = `req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2 -subj /CN=${host} -addext subjectAltName=DNS:${host}`;
  execFileSync('openssl', [...request.split(' '), '-keyout', folder('key'), '-out', folder('crt')], { stdio: 'pipe' });
  const [key, crt] = ['key', 'crt'].map((file) => readFileSync(folder(file), 'base64'));
  return JSON.stringify({
    kind: 'Secret',
    metadata: { name },
    data: { 'tls.key': key, 'tls.crt': crt, 'ca.crt': crt },
  });
}

test('a release with TLS to its shards, a module and no servers learns and serves', async (context) => {
  needs(context, 'helm', 'openssl', 'broker');
  const values = await documentedValues();
  values.pipeline.input.module = 'decode.mjs';
  const release = await rendered({
    ...values,
    files: { 'decode.mjs': 'export const filter = () => true;\n' },
    shards: { count: 1, tls: { secretName: 'shard-tls' } },
    servers: { replicas: 0 },
  });
  const objects = objectsIn(`${release}\n---\n${certificateSecret('shard-tls', 'freshet-shard')}`);
  const { secretValue, startShards, startDeployment } = cluster(objects);
  const [shard] = startShards();
  const trainer = startDeployment('freshet-trainer');
  await expectLearned([shard, trainer], trainer.addressOf('http'), secretValue({ name: 'freshet', key: 'api-token' }));
  await stopCleanly([trainer]);
  await stopCleanly([shard]);
  expect(shard.stderr).not.toMatch(/Refused a caller/);
});

test('a trainer’s pod has somewhere to spill the examples that wait for their outcomes', async (context) => {
  needs(context, 'helm', 'broker');
  const kafka = await connect();
  const shown = Array.from({ length: 10_000 }, (_, id) => JSON.stringify({ id, ts: Date.now(), ad: `ad${id % 10}` }));
  const [topic, outcomes] = await Promise.all([kafka.topicOf(shown), kafka.createTopic()]);
  const pipeline = {
    source: { kafka: { brokers: [kafka.address], topic, group: uniqueName('group') } },
    outcomes: { source: { kafka: { topic: outcomes } }, key: 'id', time: 'ts', wait: '1h', maxWaitingBytes: '64KB' },
  };
  const { startShards, startDeployment } = cluster(objectsIn(await rendered({ pipeline, shards: { count: 1 } })));
  const [shard] = startShards();
  const trainer = startDeployment('freshet-trainer');
  await whileRunning([shard, trainer], 'examples on disk', async () => {
    const metrics = await (await fetch(`http://${trainer.addressOf('admin')}/metrics`)).text();
    return metricValue(metrics, 'freshet_join_waiting_bytes', 'place="disk"') > 0;
  });
});
