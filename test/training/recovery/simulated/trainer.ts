import '../../../../src/app/components.js';
import { sleep } from '../../../../src/base/waiting.js';
import { Cluster } from '../../../../src/parameter-server/client/cluster.js';
import { ShardClient } from '../../../../src/parameter-server/client/shard-client.js';
import { Credit } from '../../../../src/records/stream/credit.js';
import { ColumnCoordinator } from '../../../../src/training/late-columns/coordinator.js';
import { SpecNegotiator } from '../../../../src/training/negotiation/negotiator.js';
import { Assignments } from '../../../../src/training/online/assignments.js';
import { trainingPipeline } from '../../../../src/training/pipeline/pipeline.js';
import { Learner } from '../../../../src/training/workers/learner.js';
import { QUIET } from './machine.js';
import { FaultyLink } from './network.js';
import { TopicSource } from './topic.js';

/** A trainer's process: the production pipeline, with its workers on this thread. */
export class TrainerProcess {
  assigned = [];
  isStalled = false;
  hasEnded = false;
  error: unknown;
  readonly credit = new Credit(1 << 20);
  private gate: Promise<unknown> | undefined;
  private readonly stopping = new AbortController();
  private readonly links = [];
  private readonly subscription;

  constructor({ config, topic, machines, chance, faultRate, onAcknowledged, onDeadLetter }) {
    const clients = () =>
      machines.map((machine, index) => {
        this.links.push(new FaultyLink(machine, this, chance, faultRate));
        return new ShardClient(this.links.at(-1), String(index));
      });
    const cluster = new Cluster(clients());
    const source = new TopicSource(topic, this, chance, onAcknowledged);
    const reject = async (records) => records.forEach(onDeadLetter);
    const columns = new ColumnCoordinator({ cluster, source, decoders: {}, log: QUIET });
    const ask = (question) => columns.answer(question);
    const learners = Array.from({ length: config.training.workers }, () => new Learner(clients(), {}, reject, ask));
    const pool = {
      size: learners.length,
      allocate: (bytes) => new Uint8Array(bytes),
      process: (batch) => (learners[batch.worker] ?? chance.pick(learners.slice(0, batch.maxWorkers))).process(batch),
      flush: (worker) => learners[worker].flush(),
      cancel() {},
      assign: (assignment) => learners.map((learner) => learner.assign(assignment)),
    };
    const negotiator = new SpecNegotiator(
      { config, source, decoders: { layoutOf: ({ layout }) => layout }, log: QUIET },
      cluster,
    );
    const prepare = async (signal) => {
      const spec = await negotiator.negotiate(signal);
      if (spec) await columns.begin(signal);
      await new Assignments({ config, cluster, columns, pool }).learn();
      return spec;
    };
    const setup = { config, source, cluster, pool, prepare, credit: this.credit, log: QUIET, shardTimeout: 600_000 };
    this.subscription = trainingPipeline({
      ...setup,
      columns,
      barrierLink: clients()[0].link,
      stop: this.stopping.signal,
    }).subscribe({
      next: ({ status }) => status === 'replayed' && chance.note('replayed batch'),
      error: (error) => this.end(error),
      complete: () => this.end(),
    });
  }

  running() {
    return this.gate;
  }

  async stall(milliseconds) {
    this.isStalled = true;
    const gate = sleep(milliseconds);
    this.gate = gate;
    await gate;
    this.isStalled = false;
    if (this.gate === gate) this.gate = undefined;
  }

  stop() {
    this.stopping.abort();
  }

  kill() {
    this.gate = new Promise(() => {});
    this.subscription.unsubscribe();
    this.end();
  }

  private end(error?) {
    this.error = error;
    this.hasEnded = true;
    for (const link of this.links) link.close();
  }
}
