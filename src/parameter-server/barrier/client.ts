import type { ShardClient } from '../client/shard-client.js';
import type { Gather, Rules, Step, Stepped } from '../rpc/generated/shard.js';

export interface BarrierAdmission {
  /** Absent if pushes are applied one by one. */
  gather?: Gather;
  /** The examples in all of the round's pushes. */
  examples: number;
  wasLate: boolean;
}

/** One worker's steps through one round of the barrier. */
export class BarrierClient {
  private entered: Stepped | undefined;

  constructor(
    /** Shard 0, which runs the barrier. */
    private readonly shard: ShardClient,
    private readonly identity: { trainer: string; worker: number; rules: Rules },
  ) {}

  /**
   * Call this before each batch. The first call waits until the worker may start. Returns how many workers had work
   * then.
   */
  async work(): Promise<number> {
    if (this.entered) await this.step('RENEW');
    this.entered ??= await this.step('ENTER');
    return this.entered.workers;
  }

  /** Waits until the push may be sent. A push that has missed its round joins the next one. */
  async arrive(examples: number): Promise<BarrierAdmission> {
    if (this.identity.rules.consistency === 'bounded') return { examples, wasLate: false };
    const first = await this.step('ARRIVE', this.entered?.round, examples);
    const wasLate = first.verdict === 'LATE';
    const closed = wasLate ? await this.step('ARRIVE', 0, examples) : first;
    const gather = { id: `${this.shard.stamp.boot} ${closed.round}`, size: closed.workers };
    return { gather, examples: closed.examples, wasLate };
  }

  /**
   * A failure is ignored: a closed connection or expired lease has the same effect, and the next request finds the
   * cause.
   */
  async leave(): Promise<void> {
    await this.step('DONE').catch(() => {});
  }

  private async step(kind: Step['kind'], round = 0, examples = 0): Promise<Stepped> {
    for (;;) {
      const stepped = (await this.shard.call({ step: { ...this.identity, kind, round, examples } })).stepped as Stepped;
      if (stepped.verdict !== 'WAIT') return stepped;
    }
  }
}
