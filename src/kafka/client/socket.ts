import { connect, type OnReadOpts, type Socket } from 'node:net';
import { connect as connectSecurely } from 'node:tls';
import type { ISocketFactoryArgs } from 'kafkajs';
import { serverNameOf } from '../../base/secrets.js';

const SIZE_BYTES = 4;
/** Only fetch responses are this large. */
const LARGE_BYTES = 1 << 18;
const MAX_RESPONSE_BYTES = 1 << 30;
/** The fetcher reads one response while the next arrives. The third buffer is for a response that was abandoned. */
const LARGE_BUFFERS = 3;
const KEEP_ALIVE_MS = 60_000;

/** Supplies a socket's read buffers, so that each response arrives in one contiguous buffer. */
export class ResponseBuffers {
  private readonly large: Buffer[] = [];
  private readonly size = Buffer.alloc(SIZE_BYTES);
  private response: Buffer = this.size;
  private filled = 0;

  freeSpace(): Buffer {
    return this.response.subarray(this.filled);
  }

  /** Counts bytes that were written to `freeSpace`. Returns the response, with its size prefix, once it is complete. */
  onBytesRead(bytes: number): Buffer | undefined {
    this.filled += bytes;
    if (this.filled < this.response.length) return undefined;
    if (this.response === this.size) {
      const length = SIZE_BYTES + this.size.readUInt32BE(0);
      if (length > MAX_RESPONSE_BYTES) throw new Error('the server’s reply is not a Kafka response');
      this.response = this.allocate(length);
      this.size.copy(this.response);
      if (length > SIZE_BYTES) return undefined;
    }
    const { response } = this;
    this.response = this.size;
    this.filled = 0;
    return response;
  }

  private allocate(length: number): Buffer {
    if (length < LARGE_BYTES) return Buffer.allocUnsafe(length);
    const oldest = this.large.length === LARGE_BUFFERS ? this.large.shift() : undefined;
    const memory = oldest && oldest.length >= length ? oldest : Buffer.allocUnsafeSlow(Math.ceil(1.25 * length));
    this.large.push(memory);
    return memory.subarray(0, length);
  }
}

/**
 * kafkajs's own sockets allocate a buffer for every 64 kB and then concatenate them, which costs more than parsing the
 * records. This socket reuses buffers, so a large response is valid only until two more have arrived.
 */
export function openSocket({ host, port, ssl, onConnect }: ISocketFactoryArgs): Socket {
  const responses = new ResponseBuffers();
  const onread: OnReadOpts = {
    buffer: () => responses.freeSpace(),
    callback(bytes) {
      let response: Buffer | undefined;
      try {
        response = responses.onBytesRead(bytes);
      } catch (error) {
        socket.destroy(error as Error);
        return false;
      }
      if (response) socket.emit('data', response);
      return true;
    },
  };
  const options = { host, port, onread };
  const socket: Socket = ssl
    ? connectSecurely({ ...options, servername: serverNameOf(host), ...ssl }, onConnect)
    : connect(options, onConnect);
  return socket.setKeepAlive(true, KEEP_ALIVE_MS);
}
