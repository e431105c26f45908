import { randomUUID } from 'node:crypto';
import { quote } from '../../../base/errors.js';
import { assertRequest, Refused } from '../../../parameter-server/refusal.js';
import type { Join, Solve, Solved } from '../generated/darlin.js';
import { DescentRun } from './descent-run.js';

const MAX_PROCESSES = 256;
const MAX_WORKERS = 64;
const LEASE_CHECK_MS = 250;

/** A process in the run, identified by the connection on which it joined. */
interface JoinedProcess {
  join: Join;
  connection: object;
  lastSeenAt: number;
  hasLeft: boolean;
}

interface WaitingCall {
  request: Solve;
  resolve(answer: Partial<Solved>): void;
  reject(error: unknown): void;
}

interface HostedRun {
  id: string;
  model: string;
  processes: number;
  members: Map<number, JoinedProcess>;
  /** The calls that wait for the other workers' calls. Connections keep order, so all are at the same step. */
  waitingCalls: Map<number, WaitingCall>;
  run: DescentRun;
  timer: NodeJS.Timeout;
}

/**
 * Coordinates the processes of a fit on one shard, independently of any online model. The run ends for all of them as
 * soon as one disconnects or falls silent, so that none waits for a peer that is gone.
 */
export class SolverHost {
  private session: HostedRun | undefined;
  private ended: { id: string; reason: string } | undefined;

  disconnect(connection: object): void {
    for (const [process, member] of this.session?.members ?? []) {
      if (member.connection !== connection || member.hasLeft) continue;
      if (this.isComplete()) this.end(`process ${process} is gone`);
      else this.session?.members.delete(process);
    }
    if (this.session?.members.size === 0) this.end('every process is gone');
  }

  private isComplete(): boolean {
    return this.session !== undefined && this.session.members.size === this.session.processes;
  }

  async respond(request: Solve, connection: object): Promise<Partial<Solved>> {
    if (request.join) return this.join(request.join, connection);
    const { session, ended } = this;
    if (session?.id !== request.run)
      throw new Refused('BUSY', ended?.id === request.run ? ended.reason : 'it knows no such run');
    const member = [...session.members.values()].find((other) => other.connection === connection);
    if (!member) return this.waitForAllWorkers(session, request);
    member.lastSeenAt = Date.now();
    if (request.seed) session.run.seed(request.seed);
    if (request.read !== undefined) return session.run.read(request.read);
    if (request.leave) member.hasLeft = true;
    if ([...session.members.values()].every(({ hasLeft }) => hasLeft)) this.end('the run is over');
    return {};
  }

  /** A process repeats its join until the reply has a note from every process. */
  private join(join: Join, connection: object): Partial<Solved> {
    const { model, process, processes, workers } = join;
    assertRequest(
      process < processes && processes <= MAX_PROCESSES && workers >= 1 && workers <= MAX_WORKERS,
      'no such process',
    );
    this.session ??= {
      model,
      processes,
      id: randomUUID(),
      members: new Map(),
      waitingCalls: new Map(),
      run: new DescentRun(),
      timer: setInterval(() => this.expire(), LEASE_CHECK_MS).unref(),
    };
    const { session } = this;
    const holder = session.members.get(process);
    if (session.model !== model || session.processes !== processes || (holder && holder.connection !== connection)) {
      const taken = holder ? `, and has its process ${process}` : '';
      const held = `${quote(session.model)} in ${session.processes} processes${taken}`;
      throw new Refused(
        'INCOMPATIBLE',
        `it is solving ${held}. Give each process its own peers.index, or wait for that run to end`,
      );
    }
    session.members.set(process, { join, connection, lastSeenAt: Date.now(), hasLeft: false });
    const notes = Array.from({ length: processes }, (_, index) => session.members.get(index)?.join.note ?? '');
    return { run: session.id, notes };
  }

  private waitForAllWorkers({ members, waitingCalls, run }: HostedRun, request: Solve): Promise<Partial<Solved>> {
    const workerCount = [...members.values()].reduce((sum, { join }) => sum + join.workers, 0);
    assertRequest(
      this.isComplete() && request.worker < workerCount && !waitingCalls.has(request.worker),
      'no such worker',
    );
    return new Promise((resolve, reject) => {
      waitingCalls.set(request.worker, { request, resolve, reject });
      if (waitingCalls.size < workerCount) return;
      const calls = Array.from({ length: workerCount }, (_, worker) => waitingCalls.get(worker) as WaitingCall);
      waitingCalls.clear();
      try {
        const answers = run.answer(calls.map((call) => call.request));
        for (const [worker, call] of calls.entries()) call.resolve(answers[worker]);
      } catch (error) {
        for (const call of calls) call.reject(error);
      }
    });
  }

  private expire(): void {
    for (const [process, { join, lastSeenAt, hasLeft }] of this.session?.members ?? []) {
      if (!hasLeft && Date.now() - lastSeenAt > join.leaseMs)
        this.end(`process ${process} has been silent for ${join.leaseMs / 1000} s`);
    }
  }

  private end(reason: string): void {
    const { session } = this;
    if (!session) return;
    clearInterval(session.timer);
    this.session = undefined;
    this.ended = { id: session.id, reason };
    for (const { reject } of session.waitingCalls.values()) reject(new Refused('BUSY', reason));
  }
}
