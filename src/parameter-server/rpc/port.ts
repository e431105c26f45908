import type { MessagePort } from 'node:worker_threads';
import { failure } from '../../base/errors.js';
import type { Reply, Request } from './generated/shard.js';
import type { Responder, ShardLink } from './link.js';

/**
 * A connection to a shard on another thread of this process. Vectors are copied, not transferred. Once a thread has
 * transferred a buffer, V8 checks every typed array on that thread on every access, which costs more than the copies.
 */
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
      this.port.postMessage(request);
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
      port.postMessage(await responder.respond(request));
    });
  });
  port.on('close', () => responder.close());
}
