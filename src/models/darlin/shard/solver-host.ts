import { randomUUID } from 'node:crypto';
import { quote } from '../../../base/errors.js';
import { assertRequest, Refused } from '../../../parameter-server/refusal.js';
import type { Join, Solve, Solved } from '../generated/darlin.js';
import { DescentRun } from './descent-run.js';

const MAX_PROCESSES = 256;
const MAX_WORKERS = 64;
const LOOK_EVERY_MS = 250;

/** A process that takes part, known by the link on which it joined. */
interface JoinedProcess {
  join: Join;
  link: object;
  heardAt: number;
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
  /** The workers that wait for the rest. Links keep order, so they are all at the same call. */
  arrivals: Map<number, WaitingCall>;
  run: DescentRun;
  timer: NodeJS.Timeout;
}

/**
 * Brings the processes of a solver together on one shard, apart from any online model that it holds. A run ends for all
 * of them as soon as one closes its link or falls silent, so nobody waits for a peer that is gone.
 */
export class SolverHost {
  private session: HostedRun | undefined;
  private ended: { id: string; why: string } | undefined;

  disconnect(link: object): void {
    for (const [process, member] of this.session?.members ?? []) {
      if (member.link !== link || member.hasLeft) continue;
      if (this.isComplete()) this.end(`process ${process} is gone`);
      else this.session?.members.delete(process);
    }
    if (this.session?.members.size === 0) this.end('every process is gone');
  }

  private isComplete(): boolean {
    return this.session !== undefined && this.session.members.size === this.session.processes;
  }

  async respond(request: Solve, link: object): Promise<Partial<Solved>> {
    if (request.join) return this.join(request.join, link);
    const { session, ended } = this;
    if (session?.id !== request.run)
      throw new Refused('BUSY', ended?.id === request.run ? ended.why : 'it knows no such run');
    const member = [...session.members.values()].find((one) => one.link === link);
    if (!member) return this.meet(session, request);
    member.heardAt = Date.now();
    if (request.seed) session.run.seed(request.seed);
    if (request.read !== undefined) return session.run.read(request.read);
    if (request.leave) member.hasLeft = true;
    if ([...session.members.values()].every(({ hasLeft }) => hasLeft)) this.end('the run is over');
    return {};
  }

  /** A process asks again until the answer has a note from each. */
  private join(join: Join, link: object): Partial<Solved> {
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
      arrivals: new Map(),
      run: new DescentRun(),
      timer: setInterval(() => this.expire(), LOOK_EVERY_MS).unref(),
    };
    const { session } = this;
    const holder = session.members.get(process);
    if (session.model !== model || session.processes !== processes || (holder && holder.link !== link)) {
      const held = `${quote(session.model)} in ${session.processes} processes${holder ? `, and has its process ${process}` : ''}`;
      throw new Refused(
        'INCOMPATIBLE',
        `it is solving ${held}. Give each process its own peers.index, or wait for that run to end`,
      );
    }
    session.members.set(process, { join, link, heardAt: Date.now(), hasLeft: false });
    const notes = Array.from({ length: processes }, (_, index) => session.members.get(index)?.join.note ?? '');
    return { run: session.id, notes };
  }

  private meet({ members, arrivals, run }: HostedRun, request: Solve): Promise<Partial<Solved>> {
    const parties = [...members.values()].reduce((sum, { join }) => sum + join.workers, 0);
    assertRequest(this.isComplete() && request.worker < parties && !arrivals.has(request.worker), 'no such worker');
    return new Promise((resolve, reject) => {
      arrivals.set(request.worker, { request, resolve, reject });
      if (arrivals.size < parties) return;
      const met = Array.from({ length: parties }, (_, party) => arrivals.get(party) as WaitingCall);
      arrivals.clear();
      try {
        const answers = run.answer(met.map((arrival) => arrival.request));
        for (const [party, arrival] of met.entries()) arrival.resolve(answers[party]);
      } catch (error) {
        for (const arrival of met) arrival.reject(error);
      }
    });
  }

  private expire(): void {
    for (const [process, { join, heardAt, hasLeft }] of this.session?.members ?? []) {
      if (!hasLeft && Date.now() - heardAt > join.leaseMs)
        this.end(`process ${process} has been silent for ${join.leaseMs / 1000} s`);
    }
  }

  private end(why: string): void {
    const { session } = this;
    if (!session) return;
    clearInterval(session.timer);
    this.session = undefined;
    this.ended = { id: session.id, why };
    for (const { reject } of session.arrivals.values()) reject(new Refused('BUSY', why));
  }
}
