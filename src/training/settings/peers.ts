import * as z from 'zod';
import { hasEnd, type Rule } from '../../base/settings/rules.js';
import { address, duration, listOf, secret, tls } from '../../base/settings/values.js';
import type { PipelineConfig } from './pipeline.js';

const MAX_PEERS = 64;
const MAX_COUNT = 256;
const TYPES_WITH_ADDRESSES = ['nomad', 'gbdt'];
const LISTENER_KEYS = ['listen', 'tls', 'token', 'insecure'] as const;

/** The processes of a job. With addresses they pass messages straight to each other; with a count they meet at shards. */
export const peers = z
  .strictObject({
    addresses: listOf(address)
      .refine((list) => list.length >= 1 && list.length <= MAX_PEERS, `expected from 1 to ${MAX_PEERS} addresses`)
      .refine((list) => new Set(list).size === list.length, 'expected each address once')
      .refine((list) => !list.some((one) => /:0+$/.test(one)), 'the others cannot find port 0; choose a port')
      .optional()
      .describe('`nomad` and `gbdt`: `HOST:PORT` of at most 64 processes, in the order of their indices'),
    count: z
      .int()
      .min(1)
      .max(MAX_COUNT)
      .optional()
      .describe('`darlin`, in place of the addresses: how many processes there are'),
    index: z.int().min(0).describe('Which of them this is, from 0'),
    listen: address
      .optional()
      .describe('Where it listens, such as `0.0.0.0:7100` in a container. Default: its own address'),
    tls: tls.describe('`cert` and `key` serve both ways, and `ca` makes TLS mutual. Default: off'),
    token: secret.optional().describe('What all of them share'),
    insecure: z
      .boolean()
      .default(false)
      .describe('Allows listening beyond loopback with neither a token nor client certificates'),
    timeout: duration()
      .refine((value) => value >= 200, 'expected at least 200ms')
      .prefault('30s')
      .describe('The silence after which a peer is lost'),
    joinTimeout: duration()
      .optional()
      .describe('How long a missing peer is waited for. Default: `10m`; `1m` for finite input'),
  })
  .refine(({ index, addresses, count }) => index < (addresses?.length ?? count ?? Infinity), {
    path: ['index'],
    error: 'counts from 0, and must be below the number of peers',
  })
  .refine(({ tls }) => !tls || (tls.cert && tls.key), { path: ['tls'], error: 'a peer listens, so give cert and key' });

export const joinTimeoutOf = ({ peers, source }: PipelineConfig): number =>
  peers?.joinTimeout ?? (hasEnd(source) ? 60_000 : 600_000);

export function peersRules({ peers, model, shards, source }: PipelineConfig): Rule[] {
  if (!peers) return [];
  const { type } = model;
  if (TYPES_WITH_ADDRESSES.includes(type))
    return [[!peers.addresses || peers.count, `peers: processes of ${type} take peers.addresses, and no peers.count`]];
  if (type !== 'darlin')
    return [[true, `peers: is for model.type darlin, nomad and gbdt; processes of ${type} meet at shards.addresses`]];
  const areSeveral = (peers.count ?? 1) > 1;
  return [
    [!peers.count || peers.addresses, 'peers: processes of darlin take peers.count, and no peers.addresses'],
    ...LISTENER_KEYS.map(
      (key): Rule => [
        peers[key],
        `peers.${key}: has no effect, since processes of darlin talk only to shards; drop it`,
      ],
    ),
    [areSeveral && !shards.addresses, 'peers.count: the processes meet at shards, so give shards.addresses'],
    [areSeveral && !hasEnd(source), 'peers.count: a window is refitted by one process'],
  ];
}
