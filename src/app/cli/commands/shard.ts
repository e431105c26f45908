import { once } from 'node:events';
import { isOpenToAll } from '../../../base/access.js';
import { splitAddress } from '../../../base/address.js';
import { usageError } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import { stopSignal, tuneForService } from '../../../base/process.js';
import { readSecurity } from '../../../base/secrets.js';
import { holdsCheckpoints, shardFolder, shardFoldersIn } from '../../../parameter-server/checkpoints/folder.js';
import { serveGrpc } from '../../../parameter-server/rpc/grpc-server.js';
import { Audit } from '../../../parameter-server/shard/audit.js';
import { hostShard } from '../../../parameter-server/shard/host.js';

interface ShardFlags {
  index: number;
  of: number;
  listen: string;
  state?: string;
  module?: string;
  tlsCert?: string;
  tlsKey?: string;
  tlsCa?: string;
  tokenFile?: string;
  insecure?: boolean;
}

export default async function shard(_: [], flags: ShardFlags, log: Log): Promise<void> {
  const { index, of: count, listen, state, tlsCert: cert, tlsKey: key, tlsCa: ca, tokenFile } = flags;
  if (index >= count) throw usageError(`--index ${index} is not below --of ${count}. Indices count from 0.`);
  if (!splitAddress(listen)) throw usageError(`--listen ${listen} is not HOST:PORT. Write it as 127.0.0.1:7001.`);
  if (!cert !== !key || (ca && !cert)) throw usageError('TLS needs both --tls-cert and --tls-key.');
  const token = tokenFile ? { file: tokenFile } : process.env.FRESHET_SHARD_TOKEN || undefined;
  const security = readSecurity(cert ? { cert, key, ca } : undefined, token, 'the shard');
  if (isOpenToAll(listen, security)) {
    const risk = `On ${listen}, anyone who can reach this shard could read and change the model`;
    const remedy =
      'Give it a token (--token-file, FRESHET_SHARD_TOKEN) or require client certificates (--tls-cert, --tls-key and --tls-ca)';
    if (!flags.insecure) throw usageError(`${risk}. ${remedy}, or accept that with --insecure.`);
    log.warn(`${risk}. ${remedy}.`);
  }
  const stop = stopSignal(log);
  tuneForService();
  // A folder from an embedded run, "reshard" or "backup" has a folder inside for each shard.
  const isRoot = state !== undefined && !holdsCheckpoints(state) && shardFoldersIn(state).length > 0;
  const folder = isRoot ? shardFolder(state, index) : state;
  const host = await hostShard({ index, count, module: flags.module, folder }, log);
  try {
    const audit = new Audit(log);
    const server = await serveGrpc(listen, security, (caller) => audit.watch(host.shard.connect(), caller), { log });
    const note = state ? '' : ', without state: its weights are lost when it stops';
    log.info(`Shard ${index} of ${count} listening on ${server.address}${note}`);
    if (!stop.aborted) await once(stop, 'abort');
    server.close();
  } finally {
    await host.close();
  }
}
