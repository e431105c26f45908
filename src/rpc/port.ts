import type { MessagePort } from 'node:worker_threads';
import { failure } from '../errors.js';
import type { Reply, Request } from './generated/shard.js';
import type { Responder, ShardLink } from './link.js';

/** The vectors of the hot path each own their memory, so it can move between threads. */
function movable(...vectors: (Uint8Array | undefined)[]): ArrayBuffer[] {
  return vectors.flatMap((vector) => (vector && vector.length > 1024 ? [vector.buffer as ArrayBuffer] : []));
}

/** The link to a shard on another thread of this process. */
export class PortLink implements ShardLink {
  private readonly waiting: { resolve(reply: Reply): void; reject(error: Error): void }[] = [];
  private ended: Error | undefined;

  constructor(private readonly port: MessagePort) {
    port.on('message', (reply: Reply) => this.waiting.shift()?.resolve(reply));
    port.on('close', () => {
      this.ended = failure('An embedded shard has stopped. The lines above say why.');
      for (const { reject } of this.waiting.splice(0)) reject(this.ended);
    });
  }

  call(request: Request): Promise<Reply> {
    if (this.ended) return Promise.reject(this.ended);
    return new Promise((resolve, reject) => {
      this.waiting.push({ resolve, reject });
      this.port.postMessage(
        request,
        movable(request.pull?.keys, request.push?.keys, request.push?.values, request.push?.counts),
      );
    });
  }

  close(): void {
    this.port.close();
  }
}

export function servePort(port: MessagePort, responder: Responder): void {
  let previous = Promise.resolve();
  port.on('message', (request: Request) => {
    previous = previous.then(async () => {
      const reply = await responder.respond(request);
      port.postMessage(reply, movable(reply.pulled?.values, reply.scanned?.entries));
    });
  });
  port.on('close', () => responder.close());
}
