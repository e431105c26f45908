import type { ChannelOptions, MethodDefinition } from '@grpc/grpc-js';
import { MessageEncoder, toBuffer } from '../../runtime/grpc/message-encoder.js';
import { Reply, Request } from './generated/shard.js';
import { MAX_MESSAGE_BYTES } from './link.js';

export const SERVICE_NAME = 'freshet.shard.v1.Shard';
export const PROTOCOL_HEADER = 'freshet-protocol';

/** How much a peer may send before it hears back. With HTTP/2's 64 kB, a push would wait for its busy sender many times. */
export const WINDOW_BYTES = 8 << 20;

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

/** Pings find a peer that vanished without closing its socket, which would otherwise hang a stream for ever. */
export const CHANNEL_OPTIONS: ChannelOptions = {
  'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
  'grpc.keepalive_time_ms': 10_000,
  'grpc.keepalive_timeout_ms': 20_000,
  'grpc.enable_channelz': 0,
};
