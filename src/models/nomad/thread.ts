import { setImmediate as nextTurn } from 'node:timers/promises';
import { type MessagePort, parentPort } from 'node:worker_threads';
import { type PortableError, toPortable } from '../../base/errors.js';
import { ThreadCalls } from '../../runtime/threads.js';
import type { WorkerInput, WorkerReport, WorkerSnapshot } from './solver/messages.js';
import { NomadWorker, type NomadWorkerOptions } from './solver/worker.js';

export interface NomadWorkerCalls {
  open(options: NomadWorkerOptions): void;
  apply(input: WorkerInput): void;
  run(_: undefined): void;
  /** Resolves once the worker has stopped and has reported all its work. */
  pause(_: undefined): Promise<void>;
  snapshot(_: undefined): WorkerSnapshot;
}

export interface NomadParentCalls {
  report(report: WorkerReport): Promise<void>;
  fail(error: PortableError): void;
}

/** The worker yields to the event loop this often, to receive calls and to send a report. */
const SLICE_MS = 2;

let worker: NomadWorker;
let isRunning = false;
let running: Promise<void> | undefined;
/** At most one report is in flight. Meanwhile the worker accumulates the next. */
let reporting: Promise<void> | undefined;

function report(): void {
  const progress = reporting ? undefined : worker.report();
  if (!progress) return;
  reporting = parent.call('report', progress).then(() => {
    reporting = undefined;
  });
}

async function run(): Promise<void> {
  while (isRunning) {
    const end = performance.now() + SLICE_MS;
    do {
      if (!worker.step()) worker.inbox.wait(SLICE_MS);
    } while (performance.now() < end);
    report();
    await nextTurn();
  }
}

const offered: NomadWorkerCalls = {
  open(options) {
    worker = new NomadWorker(options);
  },
  apply: (input) => worker.apply(input),
  run() {
    isRunning = true;
    running = run().catch((error: unknown) => parent.call('fail', toPortable(error)));
  },
  async pause() {
    isRunning = false;
    await running;
    await reporting;
    report();
    await reporting;
  },
  snapshot: () => worker.snapshot(),
};

const parent: ThreadCalls<NomadParentCalls> = new ThreadCalls(parentPort as MessagePort, offered);
