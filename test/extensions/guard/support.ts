import { EventEmitter, once } from 'node:events';
import { createPipeline } from 'freshet';
import { onTestFinished } from 'vitest';
import { ClickModel } from '../../../src/connectors/simulator/click-model.js';
import { simulation } from '../../../src/connectors/simulator/settings.js';

const world = new ClickModel(simulation.parse({ fields: 6, cardinality: 200 }), 7, 'json');
export const CHUNK = 500;
export const flipped = (label) => 1 - label;

/** Simulated clicks from number `first` on, as objects. `spoil` changes their labels. */
export const clicks = (first, count, corrupt = (label) => label) =>
  world
    .lines(first, count)
    .toString()
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line))
    .map((row) => ({ ...row, click: corrupt(row.click) }));

/** No pipeline learns these. */
export const CLEAN = clicks(1e8, 1000);

export async function cleanLoss(model) {
  const predictions = await model.predict(CLEAN);
  const losses = CLEAN.map(({ click }, at) => -Math.log(click ? predictions[at] : 1 - predictions[at]));
  return losses.reduce((sum, loss) => sum + loss) / losses.length;
}

/** Posts an operator's command, and returns the answer with its `status`. */
export async function command(url, name, init = {}) {
  const response = await fetch(`${url}/v1/commands/${name}`, { method: 'POST', ...init });
  return { status: response.status, ...(await response.json()) };
}

/** A pipeline that learns a chunk only when it is told to, so that a test moves by rows and not by time. */
export class SteppedPipeline {
  /** The guard's events, over all starts. */
  events = [];
  rows = 0;
  private readonly signals = new EventEmitter();
  private waiting = [];

  constructor(private readonly settings) {
    onTestFinished(() => this.stop());
  }

  async start(runOptions?) {
    const { settings, signals } = this;
    const waiting = [];
    this.waiting = waiting;
    async function* source() {
      for (;;) {
        const rows = waiting.splice(0);
        if (rows.length === 0) await once(signals, 'rows');
        yield* rows;
      }
    }
    const training = { workers: 1, batchSize: CHUNK, linger: '1ms', slowStart: false, ...settings.training };
    const input = { format: 'json', label: 'click', categorical: '*' };
    const all = { input, serving: { timeout: '60s' }, ...settings, training };
    this.pipeline = await createPipeline(all, { source: source() });
    this.learned = 0;
    this.sent = 0;
    this.pipeline.events.subscribe({
      next: (event) => {
        if (['drift', 'held', 'released'].includes(event.type)) this.events.push({ ...event, rows: this.rows });
        if (event.type === 'listening') this.url = event.http;
        if (event.type === 'learned') this.learned = event.examples;
        signals.emit('event');
      },
      error: (error) => signals.emit('error', error),
    });
    this.running = this.pipeline.run(runOptions);
    return this;
  }

  async learn(corrupt?, count = CHUNK) {
    this.waiting.push(...clicks(this.rows, count, corrupt));
    this.rows += count;
    this.sent += count;
    this.signals.emit('rows');
    while (this.learned < this.sent) await once(this.signals, 'event');
  }

  /** Learns chunks until the condition holds, and fails if that takes absurdly many. */
  async learnUntil(what, isDone, corrupt?, afterEach?) {
    for (const limit = this.rows + 2000 * CHUNK; !(await isDone()); await afterEach?.()) {
      if (this.rows > limit) throw new Error(`Never ${what}: ${JSON.stringify(await this.guard())}`);
      await this.learn(corrupt);
    }
  }

  eventsOf = (type) => this.events.filter((event) => event.type === type);
  guard = async () => (await (await fetch(`${this.url}/v1/status`)).json()).guard;

  async stop() {
    this.pipeline?.stop();
    await this.running;
  }
}
