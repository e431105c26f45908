import type { MethodDefinition } from '@grpc/grpc-js';
import { toBuffer } from '../../runtime/grpc/protocol.js';
import { Reply, Request } from './generated/shard.js';
import { MessageEncoder } from './message-encoder.js';

export const SERVICE_NAME = 'freshet.shard.v1.Shard';

export const EXCHANGE: MethodDefinition<Request, Reply> = {
  path: `/${SERVICE_NAME}/Exchange`,
  requestStream: true,
  responseStream: true,
  requestSerialize: (request) => toBuffer(Request.encode(request).finish()),
  requestDeserialize: (bytes) => Request.decode(bytes),
  // A server copies each reply at once, so its streams can share an encoder.
  responseSerialize: new MessageEncoder().reply,
  responseDeserialize: (bytes) => Reply.decode(bytes),
};
