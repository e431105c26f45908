import type { Socket } from 'node:net';
import { type ServerDuplexStream, status } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import { messageOf } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import type { Security } from '../../base/secrets.js';
import { addressOf, bindGrpc, checkCaller, createServer, refusalLog } from '../../runtime/grpc/server.js';
import { Unpacker } from './filters.js';
import type { Reply, Request } from './generated/shard.js';
import { EXCHANGE, SERVICE_NAME } from './grpc-service.js';
import { Heartbeats, type StreamHeartbeat } from './heartbeats.js';
import type { Responder } from './link.js';

const MAX_STREAMS = 4096;
/** The limit for the key caches of all streams together. */
const KEY_CACHE_BYTES = 512 << 20;

export interface ShardServer {
  /** Includes the port that the system chose, if port 0 was requested. */
  address: string;
  close(): void;
}

async function answer(request: Request, responder: Responder, unpacker: Unpacker): Promise<Reply> {
  const { packed } = request;
  if (!packed) return responder.respond(request);
  let plain: Request | undefined;
  try {
    plain = unpacker.unpack(packed);
  } catch (error) {
    return { refusal: { code: 'INVALID', message: messageOf(error) } };
  }
  return plain ? unpacker.pack(await responder.respond(plain), packed) : { resend: {} };
}

/** Reads the next request only once the last reply is written, so a caller that does not read cannot fill memory. */
async function exchange(
  call: ServerDuplexStream<Request, Reply>,
  responder: Responder,
  unpacker: Unpacker,
  heartbeat: StreamHeartbeat,
): Promise<void> {
  let pulledKeys: Uint8Array | undefined;
  for await (const request of call.iterator({ destroyOnReturn: false }) as AsyncIterable<Request>) {
    if (request.echo) {
      heartbeat.isEchoed = true;
      continue;
    }
    if (request.push?.keysAsPulled && pulledKeys) request.push.keys = pulledKeys;
    if (request.push || request.pull?.learning) pulledKeys = request.pull?.keys;
    heartbeat.isAnswering = true;
    const reply = await answer(request, responder, unpacker);
    heartbeat.isAnswering = false;
    if (call.write(reply) || call.destroyed) continue;
    await new Promise<void>((resolve) => {
      const done = (): void => {
        call.off('drain', done).off('close', done);
        resolve();
      };
      call.on('drain', done).on('close', done);
    });
  }
  call.end();
}

/** Serves a shard, with gRPC's standard health service beside it. `connect` is given each caller's address. */
export async function serveGrpc(
  address: string,
  security: Security,
  connect: (caller: string) => Responder,
  { log, keyCacheBytes = KEY_CACHE_BYTES }: { log?: Log; keyCacheBytes?: number } = {},
): Promise<ShardServer> {
  const budget = { bytes: keyCacheBytes };
  const onRefused = refusalLog(log);
  const sockets = new Map<string, Socket>();
  const server = createServer(onRefused, (socket) => {
    const caller = addressOf(socket);
    sockets.set(caller, socket);
    socket.once('close', () => sockets.delete(caller));
  });
  const heartbeats = new Heartbeats();
  new HealthImplementation({ '': 'SERVING', [SERVICE_NAME]: 'SERVING' }).addToServer(server);
  let streams = 0;
  server.addService(
    { exchange: EXCHANGE },
    {
      exchange(call: ServerDuplexStream<Request, Reply>): void {
        const refusal =
          streams >= MAX_STREAMS
            ? { code: status.RESOURCE_EXHAUSTED, details: `more than ${MAX_STREAMS} streams` }
            : checkCaller(call, security.token);
        if (refusal) {
          onRefused(call.getPeer(), refusal.details);
          call.emit('error', refusal);
          return;
        }
        const responder = connect(call.getPeer());
        const unpacker = new Unpacker(budget);
        const heartbeat = heartbeats.start(call, sockets.get(call.getPeer()));
        streams++;
        exchange(call, responder, unpacker, heartbeat)
          .catch((error: unknown) => call.emit('error', { code: status.INTERNAL, details: messageOf(error) }))
          .finally(() => {
            streams--;
            heartbeat.stop();
            unpacker.close();
            responder.close();
          });
      },
    },
  );
  const close = (): void => {
    heartbeats.close();
    server.forceShutdown();
  };
  return { address: await bindGrpc(server, address, security, '--listen'), close };
}
