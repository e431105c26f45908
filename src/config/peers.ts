import * as z from 'zod';
import type { PipelineConfig } from './schema.js';
import { address, duration, listOf, secret, tls } from './values.js';

const MAX_PEERS = 64;
const TYPES_WITH_PEERS = ['nomad', 'gbdt'];

/** The processes of a job that pass messages straight to each other. */
export const peers = z
  .strictObject({
    addresses: listOf(address)
      .refine((list) => list.length >= 1 && list.length <= MAX_PEERS, `expected from 1 to ${MAX_PEERS} addresses`)
      .refine((list) => new Set(list).size === list.length, 'expected each address once')
      .refine((list) => !list.some((one) => /:0+$/.test(one)), 'the others cannot find port 0; choose a port')
      .describe('Every process of the job, in the order of their indices'),
    index: z.int().min(0).describe('Which of them this is, from 0'),
    listen: address.optional().describe('Where this process listens; its own address by default'),
    tls,
    token: secret.optional(),
    insecure: z.boolean().default(false).describe('Allows listening beyond loopback with neither TLS nor a token'),
    timeout: duration()
      .refine((value) => value >= 200, 'expected at least 200ms')
      .prefault('30s')
      .describe('The silence after which a peer is lost'),
    joinTimeout: duration().optional().describe('How long a missing peer is waited for; 10m, or 1m for finite input'),
  })
  .refine(({ index, addresses }) => index < addresses.length, {
    path: ['index'],
    error: 'counts from 0, and must be below the number of peers.addresses',
  })
  .refine(({ tls }) => !tls || (tls.cert && tls.key), { path: ['tls'], error: 'a peer listens, so give cert and key' });

export type PeersConfig = z.output<typeof peers>;

export const peersRules = ({ peers, model }: PipelineConfig): [broken: unknown, message: string][] => [
  [
    peers && !TYPES_WITH_PEERS.includes(model.type),
    `peers: is for model.type ${TYPES_WITH_PEERS.join(' and ')}; processes of ${model.type} meet at shards.addresses`,
  ],
];
