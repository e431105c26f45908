import type { ChannelOptions } from '@grpc/grpc-js';

/** The processes of a pipeline must agree on this. Raise it when the other side would misread a changed message. */
export const PROTOCOL_VERSION = 2;
export const PROTOCOL_HEADER = 'freshet-protocol';

/** This fits a batch's million keys and their gradients, with room for one more row of the largest allowed size. */
export const MAX_MESSAGE_BYTES = 96 << 20;

/** HTTP/2's flow-control window. With the default of 64 kB, a push would wait many times for its busy sender. */
export const WINDOW_BYTES = 8 << 20;

/** Pings detect a peer that vanished without closing its socket, which would otherwise hang a stream for ever. */
export const CHANNEL_OPTIONS: ChannelOptions = {
  'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
  'grpc.keepalive_time_ms': 10_000,
  'grpc.keepalive_timeout_ms': 20_000,
  'grpc.enable_channelz': 0,
};

export const toBuffer = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
