// A real kube-apiserver, on loopback. It has no nodes or controllers, so it judges objects and runs nothing.
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { fixture, freshet, scratch, start } from '../support/cli.js';
import { snippet } from '../support/docs.js';
import { needs } from '../support/needs.js';
import { freeAddresses } from '../support/ports.js';
import { deployed, whileRunning } from './machines.js';
import { clusterEnv } from './pods.js';

/** Gives a function that runs kubectl or helm against it. */
async function startApiServer() {
  const folder = scratch();
  const [store, storePeer, api] = await freeAddresses(3);
  const etcd = start(
    [
      `--data-dir=${folder('etcd')}`,
      `--listen-client-urls=http://${store}`,
      `--advertise-client-urls=http://${store}`,
      `--listen-peer-urls=http://${storePeer}`,
      `--initial-advertise-peer-urls=http://${storePeer}`,
      `--initial-cluster=default=http://${storePeer}`,
    ],
    { program: 'etcd' },
  );
  const token = randomUUID();
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const key = folder('accounts.key', privateKey.export({ type: 'sec1', format: 'pem' }));
  const server = start(
    [
      `--etcd-servers=http://${store}`,
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      // It would refuse to list a loopback address as the cluster's own endpoint.
      '--endpoint-reconciler-type=none',
      `--secure-port=${api.split(':')[1]}`,
      `--cert-dir=${folder('certificates')}`,
      `--token-auth-file=${folder('tokens.csv', `${token},admin,admin,system:masters\n`)}`,
      `--service-account-issuer=https://${api}`,
      `--service-account-key-file=${key}`,
      `--service-account-signing-key-file=${key}`,
      '--service-cluster-ip-range=10.96.0.0/24',
    ],
    { program: 'kube-apiserver' },
  );
  const trust = { server: `https://${api}`, 'certificate-authority': folder('certificates/apiserver.crt') };
  const kubeconfig = folder('config', {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'test',
    clusters: [{ name: 'test', cluster: trust }],
    users: [{ name: 'test', user: { token } }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
  });
  const run = (program, args) => freshet(args, { program, env: clusterEnv(kubeconfig) });
  await whileRunning([etcd, server], 'its port', () => /Serving securely/.test(server.stderr));
  await whileRunning(
    [etcd, server],
    'readiness',
    async () => (await run('kubectl', ['get', '--raw=/readyz'])).code === 0,
  );
  return run;
}

/** The operator's own definitions are not at hand, so these kinds are known by name alone. */
const definitionOf = (kind) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${kind.toLowerCase()}s.monitoring.coreos.com` },
  spec: {
    group: 'monitoring.coreos.com',
    scope: 'Namespaced',
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
});

/** The server warns of any workload there whose pods break the strictest Pod Security Standard. */
const strictNamespace = (name) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name, labels: { 'pod-security.kubernetes.io/warn': 'restricted' } },
});

const PLACEMENT = {
  podAnnotations: { team: 'ads' },
  nodeSelector: { pool: 'learning' },
  tolerations: [{ key: 'dedicated', operator: 'Exists' }],
  affinity: {
    podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: 'zone', labelSelector: {} }] },
  },
};
const EVERY_OPTION = {
  image: { tag: '1.10', pullSecrets: [{ name: 'registry' }] },
  pipeline: { model: { module: './own.mjs' }, serving: { tls: { cert: '/tls/tls.crt', key: '/tls/tls.key' } } },
  files: { 'own.mjs': 'export const name = "own";\n' },
  env: [{ name: 'KAFKA_PASSWORD', valueFrom: { secretKeyRef: { name: 'kafka', key: 'password' } } }],
  envFrom: [{ secretRef: { name: 'more' } }],
  volumes: [{ name: 'tls', secret: { secretName: 'serving' } }],
  volumeMounts: [{ name: 'tls', mountPath: '/tls' }],
  serviceAccount: { name: 'learner' },
  trainers: { ...PLACEMENT, scratch: { sizeLimit: '20Gi' } },
  shards: { ...PLACEMENT, count: 3, storage: { className: 'fast' }, tls: { secretName: 'shard-tls' } },
  servers: PLACEMENT,
  service: { type: 'NodePort', annotations: { team: 'ads' } },
  monitoring: { serviceMonitor: true, alerts: true, labels: { release: 'prometheus' } },
};

test('an API server accepts the chart, its upgrades, and both ways up from the earlier manifests', {
  timeout: 300_000,
}, async (context) => {
  needs(context, 'kubectl', 'helm', 'kube-apiserver', 'etcd');
  const folder = scratch();
  const run = await startApiServer();
  async function accepted(program, args) {
    const { code, stdout, stderr } = await run(program, args);
    expect([code, stderr]).toEqual([0, expect.not.stringMatching(/warn/i)]);
    return stdout;
  }
  const kubectl = (...args) => accepted('kubectl', args);
  const items = [
    ...['freshet', 'others'].map(strictNamespace),
    ...['ServiceMonitor', 'PrometheusRule'].map(definitionOf),
  ];
  await kubectl('create', '--filename', folder('setup.json', { apiVersion: 'v1', kind: 'List', items }));

  const shardSet = () =>
    kubectl('--namespace=freshet', 'get', 'statefulset/freshet-shard', '-o=jsonpath={.metadata.uid}');
  await kubectl('apply', '--filename', fixture('deploy/kubernetes-before-chart.yaml'));
  const before = await shardSet();
  await kubectl('apply', '--kustomize', deployed('kubernetes'));
  const adoption = snippet('deploy.md', 'From kubectl to Helm', 'sh')
    .replace('deploy/chart', deployed('chart'))
    .replace('values.yaml', folder('values.yaml', snippet('deploy.md', 'Helm', 'yaml')));
  await accepted('sh', ['-ec', adoption]);
  expect(await shardSet()).toBe(before);

  const upgrade = (release, values) => [
    ...['upgrade', '--install', release, deployed('chart'), '--namespace=others'],
    `--values=${folder(`${release}.json`, values)}`,
  ];
  await accepted('helm', upgrade('full', EVERY_OPTION));
  await accepted('helm', upgrade('small', { shards: { embedded: true } }));
  const tokens = () => kubectl('--namespace=others', 'get', 'secret/small-freshet', '-o=jsonpath={.data}');
  const first = await tokens();
  expect(new Set(Object.values(JSON.parse(first))).size).toBe(3);
  await accepted('helm', upgrade('small', { shards: { embedded: true }, image: { tag: 'next' } }));
  expect(await tokens()).toBe(first);

  for (const [release, shards] of [
    ['full', { count: 4 }],
    ['full', { count: 3, embedded: true }],
    ['small', { embedded: false }],
  ])
    expect((await run('helm', upgrade(release, { shards }))).stderr).toMatch(/these values would leave it behind/);
  await accepted('helm', ['uninstall', 'small', '--namespace=others']);
  await kubectl('--namespace=others', 'get', 'persistentvolumeclaim/small-freshet-state');
});
