import { interruption } from '../../../../src/base/errors.js';
import { sleep } from '../../../../src/base/waiting.js';
import { Reply, Request } from '../../../../src/parameter-server/rpc/generated/shard.js';

/**
 * A link that delays, loses, repeats and reorders messages, and carries them in their wire format. `process.running()`
 * resolves when the caller's process may next act, which for a killed one is never.
 */
export class FaultyLink {
  private connection: { shard; responder } | undefined;
  private previous: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly machine,
    private readonly process,
    private readonly chance,
    private readonly faultRate,
  ) {}

  async call(request) {
    const { chance, faultRate } = this;
    const bytes = Request.encode(request).finish();
    await this.process.running();
    if (chance.strikes('repeated message', faultRate)) void this.haunt(bytes);
    const arrival = sleep(chance.between(1, 30));
    const isOvertaking = chance.strikes('reordered message', faultRate);
    const answer = Promise.all([arrival, isOvertaking || this.previous]).then(() => this.deliver(bytes));
    const settled = answer.catch(() => {});
    if (!isOvertaking) this.previous = settled;
    await settled;
    await this.process.running();
    return answer;
  }

  close() {
    this.connection?.responder.close();
    this.connection = undefined;
  }

  private async deliver(bytes) {
    const { chance, faultRate, machine } = this;
    const { shard } = machine;
    if (!shard || chance.strikes('lost request', faultRate / 2)) throw interruption('the shard is unreachable');
    if (this.connection?.shard !== shard) this.connection = { shard, responder: shard.connect() };
    const reply = await this.connection.responder.respond(Request.decode(bytes));
    this.observe(reply);
    if (machine.shard !== shard || chance.strikes('lost reply', faultRate / 2)) throw interruption('the link broke');
    return Reply.decode(Reply.encode(reply).finish());
  }

  /** A copy arrives later, as on a connection that its caller has given up. */
  private async haunt(bytes) {
    await sleep(this.chance.between(1, 1500));
    const responder = this.machine.shard?.connect();
    if (responder) this.observe(await responder.respond(Request.decode(bytes)));
    responder?.close();
  }

  private observe({ refusal, pushed }) {
    if (refusal) this.chance.note(`${refusal.code} refusal`);
    if (pushed?.repeat) this.chance.note('dropped repeat');
  }
}
