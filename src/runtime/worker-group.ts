import { Worker, type WorkerOptions } from 'node:worker_threads';
import { builtFile } from '../base/package-files.js';
import { type Methods, ThreadCalls } from './threads.js';

/** A thread that was started in advance ends if no group has taken it by then. */
const UNCLAIMED_MS = 10_000;

const startedInAdvance = new Map<string, Worker>();

function startThread(program: string, options?: WorkerOptions): Worker {
  return new Worker(builtFile(`threads/${program}.js`), options);
}

/** Starts a thread for the next group of this program to take. `options` must be those that the group will give. */
export function startInAdvance(program: string, options?: WorkerOptions): void {
  const thread = startThread(program, options);
  startedInAdvance.set(program, thread);
  // If it fails, the group starts a thread of its own, and reports the error of that one.
  thread.on('error', () => startedInAdvance.delete(program));
  setTimeout(() => {
    if (startedInAdvance.delete(program)) void thread.terminate();
  }, UNCLAIMED_MS).unref();
}

function takeThread(program: string, options?: WorkerOptions): Worker {
  const thread = startedInAdvance.get(program) ?? startThread(program, options);
  startedInAdvance.delete(program);
  return thread;
}

/** Some threads that run the same program, and end together. `Api` is what each of them offers to its parent. */
export class WorkerGroup<Api extends Methods<Api>> {
  readonly workers: ThreadCalls<Api>[];
  private readonly threads: Worker[];
  private readonly failure = new AbortController();
  /** Aborts, with the error as its reason, when a thread crashes. */
  readonly failed = this.failure.signal;

  /** `program` is the name of a folder that has a thread.ts. `offered` holds the methods that the threads may call. */
  constructor(program: string, size: number, offered: object, options?: WorkerOptions) {
    this.threads = Array.from({ length: size }, () => takeThread(program, options));
    this.workers = this.threads.map((thread) => new ThreadCalls<Api>(thread, offered));
    for (const thread of this.threads) thread.on('error', (error) => this.failure.abort(error));
  }

  /** Returns the milliseconds for which each thread has been busy, and idle. */
  activity(): { active: number; idle: number }[] {
    return this.threads.map((thread) => thread.performance.eventLoopUtilization());
  }

  /** Ends the threads. Calls that are still under way are rejected. */
  async close(): Promise<void> {
    await Promise.all(this.threads.map((thread) => thread.terminate()));
  }
}
