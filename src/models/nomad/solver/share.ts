import { grown } from '../../../base/bytes.js';
import { failure } from '../../../base/errors.js';
import { Columns } from './columns.js';
import { EpochGauge, NoiseGauge } from './gauges.js';
import { CHUNK_WORDS, type Heap, type Kernel } from './heap.js';
import { Delivery, Entry, Row, rowWords, STRANGER } from './layout.js';
import type { Order, Outline, Purpose, Task } from './messages.js';
import { draw } from './random.js';
import { Sweep } from './sweep.js';

/** Later updates take the step of the last of these. */
const STEPS = 16_384;
/** The penalty is this share of the largest singular value that noise alone would have. */
const PENALTY_SHARE = 0.6;
/** Factors that a long stream has shrunk below this could never grow again, and are slow to compute with. */
const FADED = 1e-12;

/** One worker's users and their ratings, and what a token's visit does to them. */
export class Share {
  updates = 0;
  readonly scores: number[] = [];
  readonly users: number[] = [];
  readonly noise: NoiseGauge;
  readonly epochs: EpochGauge | undefined;
  /** The place of each user's row, by the user's number. */
  rows = new Int32Array(0);
  private readonly strangerRow: number;
  private readonly columns: Record<Purpose, Columns>;
  private readonly sweep: Sweep;
  private readonly unfinished: { item: number; row: number; epoch: number }[] = [];
  private outline!: Outline;

  constructor(
    private readonly heap: Heap,
    private readonly kernel: Kernel,
    private readonly task: Task,
  ) {
    const { rank, learningRate, decay, power, minLearningRate, hasBias, biasL2 } = task;
    const steps = heap.allocate(STEPS);
    for (let updates = 0; updates < STEPS; updates++)
      heap.floats[steps + updates] = Math.max(minLearningRate / learningRate, 1 / (1 + decay * updates ** power));
    kernel.configure(rowWords(rank), steps, STEPS, learningRate, hasBias ? 1 : 0, biasL2);
    this.strangerRow = heap.allocate(rowWords(rank));
    const [kept, fresh, probe, test] = Array.from({ length: 4 }, () => new Columns(heap));
    this.columns = { kept, fresh, probe, test };
    this.sweep = new Sweep(heap, kernel);
    this.noise = new NoiseGauge(task.noise);
    this.epochs = task.epochs && new EpochGauge(task.epochs);
  }

  get penalty(): number {
    const { perUser, perItem } = this.outline;
    return this.task.l2 ?? PENALTY_SHARE * this.noise.noise * (perUser ** -0.5 + perItem ** -0.5);
  }

  obey(order: Order): void {
    if (order.kind === 'ratings') this.addRatings(this.columns[order.purpose], order.deliveries);
    else if (order.kind === 'users') this.addUsers(order.users, order.rows);
    else if (order.kind === 'reserve')
      for (const [item, count] of order.counts.entries()) this.columns.kept.reserve(item, count);
    else {
      this.outline = order.outline;
      const { mean, scale, lowest, highest, perUser, perItem } = order.outline;
      this.kernel.rescale(mean, scale, lowest, highest);
      if (this.task.l2 === undefined) this.kernel.weigh(perUser, perItem);
    }
  }

  /** Whether visits gain by being made together, which they do once a fit's users outgrow the cache. */
  get sweeps(): boolean {
    return this.epochs !== undefined && this.users.length * rowWords(this.task.rank) > CHUNK_WORDS;
  }

  /** Updates an item's row against each of its ratings here, by the next `finishVisits`. Epochs count from 1. */
  visit(item: number, row: number, epoch: number, penalty: number): void {
    const { kept } = this.columns;
    if (this.epochs?.isFirst(item)) kept.sort(item);
    if (this.epochs) this.probe(item, row, epoch);
    else this.renew(item, row, penalty);
    const first = kept.first(item);
    const end = kept.end(item);
    this.updates += (end - first) / Entry.words;
    if (first < end && this.sweeps) {
      this.sweep.add(first, end, row);
      this.unfinished.push({ item, row, epoch });
    } else this.record(item, row, epoch, first < end ? this.kernel.learn(first, end, row, penalty) : 0);
  }

  finishVisits(penalty: number): void {
    if (this.unfinished.length === 0) return;
    const errors = this.sweep.learn(this.users.length, penalty);
    for (const [at, { item, row, epoch }] of this.unfinished.splice(0).entries())
      this.record(item, row, epoch, errors[at]);
  }

  private record(item: number, row: number, epoch: number, errors: number): void {
    const { kernel, epochs } = this;
    const { kept, test } = this.columns;
    if (!Number.isFinite(errors)) throw failure('The factors have grown without bound. Lower model.learningRate.');
    if (!epochs?.isDue(item, epoch)) return;
    const count = (kept.end(item) - kept.first(item)) / Entry.words;
    const tested = (test.end(item) - test.first(item)) / Entry.words;
    epochs.add(item, epoch, errors, count, tested && kernel.score(test.first(item), test.end(item), row), tested);
  }

  private probe(item: number, row: number, epoch: number): void {
    const { kept, probe } = this.columns;
    const first = probe.first(item);
    const end = probe.end(item);
    if (first === end) return;
    if (epoch < (this.task.epochs?.release ?? 0))
      return void this.noise.setProbes(item, (end - first) / Entry.words, this.kernel.score(first, end, row));
    for (let entry = first; entry < end; entry += Entry.words) kept.append(item, this.heap.words, entry);
    kept.sort(item);
    probe.clear(item);
  }

  /** Drops the ratings that have left the window, and takes in those that have waited for this token. */
  private renew(item: number, row: number, penalty: number): void {
    const { kernel } = this;
    const { words, floats } = this.heap;
    const { kept, fresh } = this.columns;
    const { mean, scale, oldest } = this.outline;
    // Sequence numbers wrap around.
    while (kept.first(item) < kept.end(item) && ((words[kept.first(item) + Entry.sequence] - oldest) | 0) < 0)
      this.drop(item, row, kept.first(item));
    if (Math.abs(floats[row + Row.factors]) < FADED)
      for (let factor = 0; factor < this.task.rank; factor++)
        floats[row + Row.factors + factor] += (draw(item, factor) - 0.5) / 1000;
    const first = fresh.first(item);
    const end = fresh.end(item);
    for (let waiting = first; waiting < end; waiting += Entry.words) {
      const user = words[waiting + Entry.user];
      const prediction = mean + scale * kernel.predict(user, row);
      const rating = floats[waiting + Entry.value];
      this.scores.push(prediction, rating, 1);
      this.noise.addFresh(Math.min(16, ((prediction - rating) / scale) ** 2));
      const older = kept.find(item, user);
      if (older) this.drop(item, row, older);
      floats[user + Row.count]++;
      floats[row + Row.count]++;
      const entry = kept.append(item, words, waiting);
      kernel.learn(entry, entry + Entry.words, row, penalty);
    }
    if (first < end) fresh.clear(item);
  }

  private drop(item: number, row: number, entry: number): void {
    const { words, floats } = this.heap;
    floats[words[entry + Entry.user] + Row.count]--;
    floats[row + Row.count]--;
    this.columns.kept.remove(item, entry);
  }

  private addUsers(users: Int32Array, rows: Float32Array): void {
    const width = rowWords(this.task.rank);
    for (const [at, user] of users.entries()) {
      if (user >= this.rows.length) this.rows = grown(this.rows, user + 1);
      this.rows[user] = this.heap.allocate(width);
      this.heap.floats.set(rows.subarray(at * width, (at + 1) * width), this.rows[user]);
      this.users.push(user);
    }
  }

  private addRatings(columns: Columns, deliveries: Int32Array): void {
    const { words } = this.heap;
    for (let at = 0; at < deliveries.length; at += Delivery.words) {
      const user = deliveries[at + Entry.user];
      const entry = columns.append(deliveries[at + Delivery.item], deliveries, at);
      words[entry + Entry.user] = user === STRANGER ? this.strangerRow : this.rows[user];
    }
  }
}
