import type { ShardClient } from '../client/shard-client.js';
import type { Gather, Rules, Step, Stepped } from '../rpc/generated/shard.js';

export interface Admission {
  /** Absent where pushes are applied one by one. */
  gather?: Gather;
  /** Of all the round's pushes. */
  examples: number;
  wasLate: boolean;
}

/** One worker's steps through one round of the barrier. */
export class BarrierClient {
  private entered: Stepped | undefined;

  constructor(
    /** Shard 0. */
    private readonly keeper: ShardClient,
    private readonly seat: { team: string; worker: number; rules: Rules },
  ) {}

  /** Call it before each batch. At first it waits until the worker may start. It gives the workers that had work then. */
  async work(): Promise<number> {
    if (this.entered) await this.step('RENEW');
    this.entered ??= await this.step('ENTER');
    return this.entered.workers;
  }

  /** Waits until the push may be sent. One that has missed its round is offered to the next. */
  async arrive(examples: number): Promise<Admission> {
    if (this.seat.rules.consistency === 'bounded') return { examples, wasLate: false };
    const first = await this.step('ARRIVE', this.entered?.round, examples);
    const wasLate = first.verdict === 'LATE';
    const closed = wasLate ? await this.step('ARRIVE', 0, examples) : first;
    const gather = { id: `${this.keeper.stamp.boot} ${closed.round}`, size: closed.workers };
    return { gather, examples: closed.examples, wasLate };
  }

  /** If this is lost, the end of the link or of the lease says the same, and the next request finds the cause. */
  async leave(): Promise<void> {
    await this.step('DONE').catch(() => {});
  }

  private async step(kind: Step['kind'], round = 0, examples = 0): Promise<Stepped> {
    for (;;) {
      const stepped = (await this.keeper.call({ step: { ...this.seat, kind, round, examples } })).stepped as Stepped;
      if (stepped.verdict !== 'WAIT') return stepped;
    }
  }
}
