import type { MessagePort, TransferListItem, Worker, WorkerOptions } from 'node:worker_threads';
import { fromPortable, type PortableError, toPortable } from '../base/errors.js';

// biome-ignore lint/suspicious/noExplicitAny: the constraint has to admit a function of any one argument.
export type Methods<Api> = { [Name in keyof Api]: (argument: any) => unknown };
type ThreadMessage =
  { id: number; method: string; argument: unknown } | { id: number; result?: unknown; error?: PortableError };

/**
 * Options for threads that live as long as a stream. Without a limit, V8 keeps enlarging their young generation, and
 * more and more buffers of finished batches wait for each collection.
 */
export const STEADY_MEMORY: WorkerOptions = { resourceLimits: { maxYoungGenerationSizeMb: 6 } };

/** Calls in both directions between a thread and its parent. `Remote` is what the other side offers. */
export class ThreadCalls<Remote extends Methods<Remote>> {
  private readonly waiting = new Map<number, { resolve(result: never): void; reject(error: Error): void }>();
  private nextId = 0;
  private ended: Error | undefined;

  constructor(
    private readonly port: Worker | MessagePort,
    offered: object,
  ) {
    port.on('message', async (message: ThreadMessage) => {
      const { id } = message;
      if ('method' in message) {
        try {
          const result = await (offered as Record<string, (argument: unknown) => unknown>)[message.method](
            message.argument,
          );
          port.postMessage({ id, result });
        } catch (error) {
          port.postMessage({ id, error: toPortable(error) });
        }
        return;
      }
      const caller = this.waiting.get(id);
      this.waiting.delete(id);
      if (message.error) caller?.reject(fromPortable(message.error));
      else caller?.resolve(message.result as never);
    });
    port.on('error', (error: Error) => this.end(error));
    port.on('exit', () => this.end(new Error('a thread ended while it had work')));
  }

  call<Name extends keyof Remote>(
    method: Name,
    argument: Parameters<Remote[Name]>[0],
    transfer: TransferListItem[] = [],
  ): Promise<Awaited<ReturnType<Remote[Name]>>> {
    if (this.ended) return Promise.reject(this.ended);
    return new Promise((resolve, reject) => {
      const id = this.nextId++;
      this.waiting.set(id, { resolve, reject });
      this.port.postMessage({ id, method, argument }, transfer);
    });
  }

  private end(error: Error): void {
    this.ended ??= error;
    for (const { reject } of this.waiting.values()) reject(this.ended);
    this.waiting.clear();
  }
}
