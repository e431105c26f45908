import { isOpenToAll } from '../../base/access.js';
import { failure, usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { readSecurity } from '../../base/secrets.js';
import { unlessAborted } from '../../base/waiting.js';
import { ALONE, type Peers } from '../../runtime/peers/peers.js';
import { sourceTraits } from '../interfaces/connector.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import { digestOf } from './saved-progress.js';

/**
 * Connects this process to those that `peers` lists. Returns undefined if a stop comes first. All peers must have the
 * same name, seed, model settings and `job`. An error names the key of `job` that differs.
 */
export async function joinPeers(
  config: PipelineConfig,
  job: Record<string, unknown>,
  log: Log,
  stop: AbortSignal,
): Promise<Peers | undefined> {
  const { peers, name, seed, model } = config;
  if (!peers?.addresses || peers.addresses.length === 1) return ALONE;
  const { addresses, index, listen = addresses[index], timeout } = peers;
  const security = readSecurity(peers.tls, peers.token, 'peers');
  if (isOpenToAll(listen, security)) {
    const risk = `On ${listen}, anyone who can reach this process could pose as a peer, read its data and end the job`;
    const remedy = 'Set peers.token, or require client certificates with peers.tls.ca';
    if (!peers.insecure) throw usageError(`${risk}. ${remedy}, or accept that with peers.insecure.`);
    log.warn(`${risk}. ${remedy}.`);
  }
  // A path may differ from machine to machine, so only the presence of `model.from` is compared.
  const modelSettings = Object.entries({ ...model, from: !model.from }).map(([key, part]) => [`model.${key}`, part]);
  const compared = {
    name,
    seed,
    'peers.addresses': addresses.length,
    'peers.timeout': timeout,
    ...Object.fromEntries(modelSettings),
    ...job,
  };
  if (stop.aborted) return undefined;
  const { PeerMesh } = await import('../../runtime/peers/mesh.js');
  const mesh = new PeerMesh({
    addresses,
    index,
    listen,
    security,
    timeout,
    log,
    joinTimeout: joinTimeoutOf(config),
    job: Object.fromEntries(Object.entries(compared).map(([key, part]) => [key, digestOf(part)])),
  });
  try {
    await unlessAborted(mesh.join(), stop);
  } catch (error) {
    await mesh.close(error);
    throw error;
  }
  if (!stop.aborted) {
    log.info(`Joined as peer ${index} of ${addresses.length}`);
    return mesh;
  }
  await mesh.close(failure('It was stopped.'));
  return undefined;
}

export function joinTimeoutOf(config: PipelineConfig): number {
  return config.peers?.joinTimeout ?? (sourceTraits(config).hasEnd ? 60_000 : 600_000);
}
