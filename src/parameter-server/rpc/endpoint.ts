import type { MessagePort } from 'node:worker_threads';
import type { Security } from '../../base/secrets.js';
import type { ShardLink } from './link.js';
import { PortLink } from './port.js';
import type { Filters, TrafficMeter } from './traffic-meter.js';

/** How to reach a shard, in a form that can be sent to a worker thread. */
export type Endpoint =
  | { port: MessagePort }
  | { address: string; security: Security; timeout: number; filtering?: { filters: Filters; meter: TrafficMeter } };

export async function openLink(endpoint: Endpoint): Promise<ShardLink> {
  if ('port' in endpoint) return new PortLink(endpoint.port);
  // The import is on demand, so that threads with embedded shards start without gRPC.
  const { GrpcLink } = await import('./grpc-link.js');
  return new GrpcLink(endpoint.address, endpoint.security, endpoint.timeout, endpoint.filtering);
}
