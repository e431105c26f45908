import * as z from 'zod';
import { address, duration, listOf, secret, tls } from '../../base/settings/values.js';

const MAX_PEERS = 64;
const MAX_COUNT = 256;

/**
 * The processes of one solver's job. With `addresses` they exchange messages directly, and with `count` through shards.
 */
export const peers = z
  .strictObject({
    addresses: listOf(address)
      .refine((list) => list.length >= 1 && list.length <= MAX_PEERS, `expected from 1 to ${MAX_PEERS} addresses`)
      .refine((list) => new Set(list).size === list.length, 'expected each address once')
      .refine((list) => !list.some((one) => /:0+$/.test(one)), 'the others cannot find port 0; choose a port')
      .optional()
      .describe(
        'For solvers whose processes talk directly: `HOST:PORT` of at most 64 processes, in the order of their indices',
      ),
    count: z
      .int()
      .min(1)
      .max(MAX_COUNT)
      .optional()
      .describe('For solvers whose processes meet at the shards: how many processes there are'),
    index: z.int().min(0).describe('The index of this process among its peers, from 0'),
    listen: address
      .optional()
      .describe('Where this process listens, such as `0.0.0.0:7100` in a container. Default: its own address'),
    tls: tls.describe('`cert` and `key` serve both ways, and `ca` makes TLS mutual. Default: off'),
    token: secret.optional().describe('A secret that all peers share'),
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
      .describe('How long to wait for a missing peer. Default: `10m`; `1m` for finite input'),
  })
  .refine(({ index, addresses, count }) => index < (addresses?.length ?? count ?? Infinity), {
    path: ['index'],
    error: 'counts from 0, and must be below the number of peers',
  })
  .refine(({ tls }) => !tls || (tls.cert && tls.key), { path: ['tls'], error: 'a peer listens, so give cert and key' });
