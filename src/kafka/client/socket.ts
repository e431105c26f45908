import { connect, type OnReadOpts, type Socket } from 'node:net';
import { connect as connectSecurely } from 'node:tls';
import type { ISocketFactoryArgs } from 'kafkajs';
import { serverNameOf } from '../../base/secrets.js';

const SIZE_BYTES = 4;
/** Only fetches are answered with this much. */
const LARGE_BYTES = 1 << 18;
const MAX_ANSWER_BYTES = 1 << 30;
/** A fetcher reads one answer while the next arrives. The third is for one that nobody waits for any more. */
const LARGE_ANSWERS_KEPT = 3;
const KEEP_ALIVE_MS = 60_000;

/** Says where the next bytes of a connection go, so that each answer arrives whole, in one piece of memory. */
export class Answers {
  private readonly large: Buffer[] = [];
  private readonly size = Buffer.alloc(SIZE_BYTES);
  private answer: Buffer = this.size;
  private filled = 0;

  room(): Buffer {
    return this.answer.subarray(this.filled);
  }

  /** Takes note of bytes that were put into `room`, and returns the answer that they complete, with its size in front. */
  arrived(bytes: number): Buffer | undefined {
    this.filled += bytes;
    if (this.filled < this.answer.length) return undefined;
    if (this.answer === this.size) {
      const length = SIZE_BYTES + this.size.readUInt32BE(0);
      if (length > MAX_ANSWER_BYTES) throw new Error('what it sent is no answer of a Kafka broker');
      this.answer = this.allocate(length);
      this.size.copy(this.answer);
      if (length > SIZE_BYTES) return undefined;
    }
    const { answer } = this;
    this.answer = this.size;
    this.filled = 0;
    return answer;
  }

  private allocate(length: number): Buffer {
    if (length < LARGE_BYTES) return Buffer.allocUnsafe(length);
    const oldest = this.large.length === LARGE_ANSWERS_KEPT ? this.large.shift() : undefined;
    const memory = oldest && oldest.length >= length ? oldest : Buffer.allocUnsafeSlow(Math.ceil(1.25 * length));
    this.large.push(memory);
    return memory.subarray(0, length);
  }
}

/**
 * kafkajs's own sockets take a new buffer for every 64 kB and then join them, which costs more than parsing the records
 * does. With these, a large answer is valid only until two more have come on its connection.
 */
export function openSocket({ host, port, ssl, onConnect }: ISocketFactoryArgs): Socket {
  const answers = new Answers();
  const onread: OnReadOpts = {
    buffer: () => answers.room(),
    callback(bytes) {
      let answer: Buffer | undefined;
      try {
        answer = answers.arrived(bytes);
      } catch (error) {
        socket.destroy(error as Error);
        return false;
      }
      if (answer) socket.emit('data', answer);
      return true;
    },
  };
  const options = { host, port, onread };
  const socket: Socket = ssl
    ? connectSecurely({ ...options, servername: serverNameOf(host), ...ssl }, onConnect)
    : connect(options, onConnect);
  return socket.setKeepAlive(true, KEEP_ALIVE_MS);
}
