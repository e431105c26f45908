import { Worker } from 'node:worker_threads';
import type { PortableError } from '../../../base/errors.js';
import { builtFile } from '../../../base/package-files.js';
import { ThreadCalls } from '../../../runtime/threads.js';
import type { Holding, Order, Report } from './messages.js';
import type { Opening } from './worker.js';

export interface WorkerCalls {
  open(opening: Opening): void;
  obey(order: Order): void;
  run(_: undefined): void;
  /** Resolves once it has stopped, and has reported all that it did. */
  halt(_: undefined): Promise<void>;
  holding(_: undefined): Holding;
}

export interface ParentCalls {
  report(report: Report): Promise<void>;
  fail(error: PortableError): void;
}

/** A worker, as the main thread of its process sees it. */
export interface Hand {
  calls: Pick<ThreadCalls<WorkerCalls>, 'call'>;
  close(): Promise<unknown>;
}

export function startThread(parent: ParentCalls): Hand {
  const thread = new Worker(builtFile('threads/nomad.js'));
  const calls = new ThreadCalls<WorkerCalls>(thread, parent);
  thread.on('error', (error: Error) => parent.fail({ code: undefined, message: error.stack ?? error.message }));
  return { calls, close: () => thread.terminate() };
}
