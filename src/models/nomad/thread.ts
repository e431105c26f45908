import { setImmediate as nextTurn } from 'node:timers/promises';
import { type MessagePort, parentPort } from 'node:worker_threads';
import { type PortableError, toPortable } from '../../base/errors.js';
import { ThreadCalls } from '../../runtime/threads.js';
import type { Holding, Order, Report } from './solver/messages.js';
import { NomadWorker, type Opening } from './solver/worker.js';

export interface WorkerCalls {
  open(opening: Opening): void;
  obey(order: Order): void;
  run(_: undefined): void;
  /** Resolves once the worker has stopped and has reported all its work. */
  halt(_: undefined): Promise<void>;
  holding(_: undefined): Holding;
}

export interface ParentCalls {
  report(report: Report): Promise<void>;
  fail(error: PortableError): void;
}

/** Orders and reports get their turn this often. */
const SLICE_MS = 2;

let worker: NomadWorker;
let isRunning = false;
let running: Promise<void> | undefined;
/** One report is under way at a time, and the next gathers meanwhile. */
let reporting: Promise<void> | undefined;

function report(): void {
  const news = reporting ? undefined : worker.report();
  if (!news) return;
  reporting = parent.call('report', news).then(() => {
    reporting = undefined;
  });
}

async function run(): Promise<void> {
  for (; isRunning; await nextTurn()) {
    const end = performance.now() + SLICE_MS;
    do if (!worker.step()) worker.own.wait(SLICE_MS);
    while (performance.now() < end);
    report();
  }
}

const offered: WorkerCalls = {
  open(opening) {
    worker = new NomadWorker(opening);
  },
  obey: (order) => worker.obey(order),
  run() {
    isRunning = true;
    running = run().catch((error: unknown) => parent.call('fail', toPortable(error)));
  },
  async halt() {
    isRunning = false;
    await running;
    await reporting;
    report();
    await reporting;
  },
  holding: () => worker.holding(),
};

const parent: ThreadCalls<ParentCalls> = new ThreadCalls(parentPort as MessagePort, offered);
