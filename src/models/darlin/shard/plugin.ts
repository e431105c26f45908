import type { ShardPlugin } from '../../../parameter-server/plugin.js';
import { SolverHost } from './solver-host.js';

export const shardPlugin: ShardPlugin = {
  // A fit is independent of the shard's online model, and has a run id of its own.
  skipsStalenessCheck: true,
  async loadHandler() {
    const { decodeRequest, encodeReply } = await import('../protocol.js');
    const host = new SolverHost();
    return {
      handle: async (request, { connection }) => encodeReply(await host.respond(decodeRequest(request), connection)),
      onConnectionClosed: (connection) => host.disconnect(connection),
    };
  },
};
