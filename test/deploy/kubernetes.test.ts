import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { credentials, makeGenericClientConstructor } from '@grpc/grpc-js';
import { service as healthService } from 'grpc-health-check';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { freshet, scratch, succeed } from '../support/cli.js';
import { snippet } from '../support/docs.js';
import { clicks, connect, uniqueName } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';
import { PYTHON } from '../support/peers.mjs';
import { deployed, network, predict, stopCleanly, whileRunning } from './machines.js';

const render = () => succeed(['kustomize', deployed('kubernetes')], { program: 'kubectl' });

async function manifests() {
  const all = parseAllDocuments(await render()).map((document) => document.toJS());
  const ofKind = (...kinds) => all.filter(({ kind }) => kinds.includes(kind));
  const named = (kind, name) => ofKind(kind).find(({ metadata }) => metadata.name === name);
  return { ofKind, named };
}

test('the manifests fit Kubernetes’ own schemas', async (context) => {
  needs(context, 'kubectl', 'kubernetes-validate');
  const validate = ['-m', 'kubernetes_validate', '--strict', '--kubernetes-version', '1.32'];
  const text = await render();
  const report = await succeed([...validate, scratch()('all.yaml', text)], { program: PYTHON });
  expect(report.match(/^INFO .* passed for/gm), report).toHaveLength(text.split('\n---\n').length);
});

test('each service, budget and policy selects the pods of its name, and their ports', async (context) => {
  needs(context, 'kubectl');
  const { ofKind } = await manifests();
  const workloads = ofKind('Deployment', 'StatefulSet');
  for (const { kind, metadata, spec } of ofKind('Service', 'PodDisruptionBudget', 'NetworkPolicy')) {
    const labels = Object.entries((spec.podSelector ?? spec.selector).matchLabels ?? spec.selector);
    const chosen = workloads.filter((one) =>
      labels.every(([key, value]) => one.spec.template.metadata.labels[key] === value),
    );
    expect(
      chosen.map((one) => one.metadata.name),
      kind,
    ).toEqual([metadata.name.replace(/^freshet$/, 'freshet-server')]);
    const ports = chosen[0].spec.template.spec.containers[0].ports.flatMap(Object.values);
    for (const { port, targetPort = port } of spec.ports ?? spec.ingress?.[0].ports ?? [])
      expect(ports).toContain(targetPort);
  }
  expect(ofKind('PodDisruptionBudget')).toHaveLength(workloads.length);
});

/** The kubelet's gRPC probe: the standard health check, without TLS or a token. */
function isServing(address) {
  const Health = makeGenericClientConstructor(healthService, 'Health');
  const client = new Health(address, credentials.createInsecure(), {
    'grpc.enable_http_proxy': 0,
    'grpc.use_local_subchannel_pool': 1,
  });
  return new Promise((resolve) =>
    client.check({ service: '' }, (_, reply) => resolve(reply?.status === 'SERVING')),
  ).finally(() => client.close());
}

/** The secret that the documented command makes. */
async function secret() {
  const [command] = /^.*create secret.*$/m.exec(snippet('deploy.md', 'Kubernetes', 'sh').replaceAll('\\\n', ''));
  // It must never find a real cluster.
  const env = { KUBECONFIG: scratch()('config', ''), KUBERNETES_SERVICE_HOST: undefined };
  const dryRun = `${command} --dry-run=client --validate=false --output json`;
  return JSON.parse(await succeed(['-ec', dryRun], { program: 'sh', env }));
}

test('the pods’ commands pass their probes, learn, and serve only with the secret’s tokens', async (context) => {
  needs(context, 'kubectl', 'openssl', 'broker');
  const [{ named }, made, kafka] = await Promise.all([manifests(), secret(), connect()]);
  const outside = {
    KAFKA_BROKERS: kafka.address,
    KAFKA_GROUP: uniqueName('group'),
    KAFKA_TOPIC: await kafka.topicOf(clicks(500)),
  };
  const { replicas, serviceName } = named('StatefulSet', 'freshet-shard').spec;
  const shardHosts = Array.from({ length: replicas }, (_, index) => `freshet-shard-${index}.${serviceName}`);
  const { machine } = network([...shardHosts, 'trainer', 'server']);
  const secretValue = ({ name, key }) => {
    expect(name).toBe(made.metadata.name);
    return Buffer.from(made.data[key], 'base64').toString();
  };

  /** Does for one pod what the kubelet would. */
  function startPod({ spec: { template, volumeClaimTemplates = [] } }, host, index?) {
    const self = machine(host);
    const [{ args, env, envFrom = [], volumeMounts, ports, ...container }] = template.spec.containers;
    for (const { name, mountPath } of volumeMounts) {
      const path = self.mount(mountPath);
      if (volumeClaimTemplates.some(({ metadata }) => metadata.name === name)) continue;
      const { configMap } = template.spec.volumes.find((volume) => volume.name === name);
      for (const [file, text] of Object.entries(named('ConfigMap', configMap.name).data))
        writeFileSync(join(path, file), text);
    }
    const fields = { "metadata.labels['apps.kubernetes.io/pod-index']": index };
    const variables = Object.assign(
      {},
      ...envFrom.map(({ configMapRef }) => named('ConfigMap', configMapRef.name).data),
    );
    for (const {
      name,
      valueFrom: { secretKeyRef, fieldRef },
    } of env)
      variables[name] = secretKeyRef ? secretValue(secretKeyRef) : fields[fieldRef.fieldPath];
    for (const name of Object.keys(outside)) delete variables[name];
    const addressOf = (port) => `${self.address}:${ports.find(({ name }) => name === port)?.containerPort ?? port}`;
    const passes = async ({ httpGet, grpc }) =>
      httpGet ? (await fetch(`http://${addressOf(httpGet.port)}${httpGet.path}`)).ok : isServing(addressOf(grpc.port));
    const command = args.map((word) => word.replace(/\$\((\w+)\)/g, (_, name) => variables[name]));
    return Object.assign(self.run(command, variables, outside), {
      addressOf,
      probes: ['startup', 'liveness', 'readiness'].map((kind) => () => passes(container[`${kind}Probe`])),
    });
  }

  const shards = shardHosts.map((host, index) => startPod(named('StatefulSet', 'freshet-shard'), host, index));
  const [trainer, server] = ['trainer', 'server'].map((host) => startPod(named('Deployment', `freshet-${host}`), host));
  const pods = [...shards, trainer, server];
  for (const probe of pods.flatMap(({ probes }) => probes)) await whileRunning(pods, 'a probe', probe);

  const token = secretValue({ name: 'freshet', key: 'api-token' });
  const address = server.addressOf(named('Service', 'freshet').spec.ports[0].targetPort);
  await whileRunning(pods, 'a model that knows the ads', async () => {
    const { predictions } = await (await predict(address, [{ ad: 'ad0' }, { ad: 'ad1' }], token)).json();
    return predictions[0] > 0.7 && predictions[1] < 0.3;
  });
  for (const pod of [trainer, server]) {
    expect((await predict(pod.addressOf('http'), [{}])).status).toBe(401);
    expect(await (await fetch(`http://${pod.addressOf('admin')}/metrics`)).text()).toContain('pipeline="clicks"');
    expect(await isServing(pod.addressOf('grpc'))).toBe(true);
  }
  const stranger = await freshet([
    'export',
    shards.map((one) => one.addressOf('grpc')).join(),
    '--out',
    scratch()('model'),
  ]);
  expect([stranger.code > 0, stranger.stderr]).toEqual([true, expect.stringMatching(/token/)]);
  await stopCleanly([trainer, server]);
  await stopCleanly(shards);
});
