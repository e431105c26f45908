// Kubernetes objects as plain processes: this does for a pod what the kubelet would.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { credentials, makeGenericClientConstructor } from '@grpc/grpc-js';
import { service as healthService } from 'grpc-health-check';
import { parseAllDocuments } from 'yaml';
import { splitAddress } from '../../src/base/address.js';
import { freshet, scratch } from '../support/cli.js';
import { deployed, network } from './machines.js';

/** Variables with which kubectl and helm find only the cluster of this file, and by default none. */
export const clusterEnv = (kubeconfig = scratch()('config', '')) => ({
  KUBECONFIG: kubeconfig,
  KUBECACHEDIR: `${kubeconfig}.cache`,
  KUBERNETES_SERVICE_HOST: undefined,
  HELM_KUBEAPISERVER: undefined,
});

export const helmTemplate = (values, release = 'freshet') =>
  freshet(['template', release, deployed('chart'), '--values', scratch()('values.json', values)], {
    program: 'helm',
    env: clusterEnv(),
  });

export function objectsIn(text) {
  const all = parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
  const ofKind = (...kinds) => all.filter(({ kind }) => kinds.includes(kind));
  const named = (kind, name) => ofKind(kind).find(({ metadata }) => metadata.name === name);
  return { all, ofKind, named };
}

/** The kubelet's gRPC probe: the standard health check, without TLS or a token. */
export function isServing(address) {
  const Health = makeGenericClientConstructor(healthService, 'Health');
  const client = new Health(address, credentials.createInsecure(), {
    'grpc.enable_http_proxy': 0,
    'grpc.use_local_subchannel_pool': 1,
  });
  return new Promise((resolve) =>
    client.check({ service: '' }, (_, reply) => resolve(reply?.status === 'SERVING')),
  ).finally(() => client.close());
}

async function isListening(address) {
  const socket = connect(splitAddress(address));
  await once(socket, 'connect');
  socket.destroy();
  return true;
}

/** `outside` has variables that stand for things beyond the cluster. */
export function cluster({ ofKind, named }, outside = {}) {
  const shardSet = ofKind('StatefulSet')[0];
  const shardHosts = Array.from(
    { length: shardSet?.spec.replicas ?? 0 },
    (_, index) => `${shardSet.metadata.name}-${index}.${shardSet.spec.serviceName}`,
  );
  const { machine } = network([...shardHosts, ...ofKind('Deployment').map(({ metadata }) => metadata.name)]);
  const secretValue = ({ name, key }) => Buffer.from(named('Secret', name).data[key], 'base64').toString();

  function filesOf({ configMap, secret, persistentVolumeClaim }) {
    if (configMap) return Object.entries(named('ConfigMap', configMap.name).data);
    if (secret) {
      const keys = Object.keys(named('Secret', secret.secretName).data);
      return keys.map((key) => [key, secretValue({ name: secret.secretName, key })]);
    }
    if (persistentVolumeClaim && !named('PersistentVolumeClaim', persistentVolumeClaim.claimName))
      throw new Error(`There is no claim ${persistentVolumeClaim.claimName}`);
    return [];
  }

  function startPod({ spec: { template, volumeClaimTemplates = [] } }, host, index?) {
    const self = machine(host);
    const [{ args, env, envFrom = [], volumeMounts, ports, ...container }] = template.spec.containers;
    const volumes = [...(template.spec.volumes ?? []), ...volumeClaimTemplates.map(({ metadata }) => metadata)];
    const mounts = {};
    for (const { name, mountPath } of volumeMounts) {
      mounts[name] = self.mount(mountPath);
      for (const [file, text] of filesOf(volumes.find((volume) => volume.name === name)))
        writeFileSync(join(mounts[name], file), text);
    }
    const fields = { "metadata.labels['apps.kubernetes.io/pod-index']": index };
    const variables = Object.assign(
      {},
      ...envFrom.map(({ configMapRef }) => named('ConfigMap', configMapRef.name).data),
    );
    for (const { name, value, valueFrom: from } of env)
      variables[name] = value ?? (from.secretKeyRef ? secretValue(from.secretKeyRef) : fields[from.fieldRef.fieldPath]);
    for (const name of Object.keys(outside)) delete variables[name];
    const addressOf = (port) => `${self.address}:${ports.find(({ name }) => name === port)?.containerPort ?? port}`;
    async function passes({ httpGet, grpc, tcpSocket }) {
      if (httpGet) return (await fetch(`http://${addressOf(httpGet.port)}${httpGet.path}`)).ok;
      return grpc ? isServing(addressOf(grpc.port)) : isListening(addressOf(tcpSocket.port));
    }
    const command = args.map((word) => word.replace(/\$\((\w+)\)/g, (_, name) => variables[name]));
    return Object.assign(self.run(command, variables, outside), {
      addressOf,
      mounts,
      probes: ['startup', 'liveness', 'readiness'].map((kind) => () => passes(container[`${kind}Probe`])),
    });
  }

  return {
    secretValue,
    startShards: () => shardHosts.map((host, index) => startPod(shardSet, host, index)),
    startDeployment: (name) => startPod(named('Deployment', name), name),
  };
}
