import { grown } from '../../../base/bytes.js';
import { failure } from '../../../base/errors.js';
import { RatingColumns } from './columns.js';
import { EpochErrors, NoiseEstimator } from './error-estimates.js';
import { CHUNK_WORDS, type NomadKernel, type SharedHeap } from './heap.js';
import { Entry, RatingDelivery, Row, rowWords, UNKNOWN_USER } from './layout.js';
import type { NomadTask, RatingPurpose, RatingStats, WorkerInput } from './messages.js';
import { draw } from './random.js';
import { Sweep } from './sweep.js';

/** The length of the table of step sizes. Later updates use its last entry. */
const STEPS = 16_384;
/** The default penalty is this fraction of the largest singular value that a matrix of pure noise would have. */
const PENALTY_FRACTION = 0.6;
/** On a long stream, factors that shrink below this would never recover, and are slow to compute with. They are perturbed. */
const MIN_FACTOR = 1e-12;

/** One worker's partition of the rating matrix: its users and their ratings. It runs the updates of each token's visit. */
export class WorkerPartition {
  updates = 0;
  readonly scores: number[] = [];
  readonly users: number[] = [];
  readonly noise: NoiseEstimator;
  readonly epochs: EpochErrors | undefined;
  /** The address of each user's row, by the user's number. */
  rows = new Int32Array(0);
  private readonly unknownUserRow: number;
  private readonly columns: Record<RatingPurpose, RatingColumns>;
  private readonly sweep: Sweep;
  private readonly unfinished: { item: number; row: number; epoch: number }[] = [];
  private stats!: RatingStats;

  constructor(
    private readonly heap: SharedHeap,
    private readonly kernel: NomadKernel,
    private readonly task: NomadTask,
  ) {
    const { rank, learningRate, decay, power, minLearningRate, hasBias, biasL2 } = task;
    const steps = heap.allocate(STEPS);
    for (let updates = 0; updates < STEPS; updates++)
      heap.floats[steps + updates] = Math.max(minLearningRate / learningRate, 1 / (1 + decay * updates ** power));
    kernel.configure(rowWords(rank), steps, STEPS, learningRate, hasBias ? 1 : 0, biasL2);
    this.unknownUserRow = heap.allocate(rowWords(rank));
    this.columns = {
      kept: new RatingColumns(heap),
      fresh: new RatingColumns(heap),
      probe: new RatingColumns(heap),
      test: new RatingColumns(heap),
    };
    this.sweep = new Sweep(heap, kernel);
    this.noise = new NoiseEstimator(task.noise);
    this.epochs = task.epochs && new EpochErrors(task.epochs);
  }

  get penalty(): number {
    const { perUser, perItem } = this.stats;
    return this.task.l2 ?? PENALTY_FRACTION * this.noise.noise * (perUser ** -0.5 + perItem ** -0.5);
  }

  apply(input: WorkerInput): void {
    if (input.kind === 'ratings') this.addRatings(this.columns[input.purpose], input.deliveries);
    else if (input.kind === 'users') this.addUsers(input.users, input.rows);
    else if (input.kind === 'reserve')
      for (const [item, count] of input.counts.entries()) this.columns.kept.reserve(item, count);
    else {
      this.stats = input.outline;
      const { mean, scale, lowest, highest, perUser, perItem } = this.stats;
      this.kernel.setScale(mean, scale, lowest, highest);
      if (this.task.l2 === undefined) this.kernel.setMeanCounts(perUser, perItem);
    }
  }

  /** Whether visits are batched into sweeps, which pays once the users of a finite fit outgrow the CPU cache. */
  get sweeps(): boolean {
    return this.epochs !== undefined && this.users.length * rowWords(this.task.rank) > CHUNK_WORDS;
  }

  /** Updates an item's row from each of its ratings here. The work may be deferred until `finishVisits`. Epochs count from 1. */
  visit(item: number, row: number, epoch: number, penalty: number): void {
    const { kept } = this.columns;
    if (this.epochs?.isFirst(item)) kept.sort(item);
    if (this.epochs) this.probe(item, row, epoch);
    else this.advanceWindow(item, row, penalty);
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

  /** Scores an item's held-out ratings, or moves them to its training ratings once their time is up. */
  private probe(item: number, row: number, epoch: number): void {
    const { kept, probe } = this.columns;
    const first = probe.first(item);
    const end = probe.end(item);
    if (first === end) return;
    if (epoch < (this.task.epochs?.release ?? 0)) {
      this.noise.setProbes(item, (end - first) / Entry.words, this.kernel.score(first, end, row));
      return;
    }
    for (let entry = first; entry < end; entry += Entry.words) kept.append(item, this.heap.words, entry);
    kept.sort(item);
    probe.clear(item);
  }

  /** On a stream, drops an item's ratings that have left the window, and then predicts and learns its fresh ones. */
  private advanceWindow(item: number, row: number, penalty: number): void {
    const { kernel } = this;
    const { words, floats } = this.heap;
    const { kept, fresh } = this.columns;
    const { mean, scale, oldest } = this.stats;
    // Sequence numbers wrap around.
    while (kept.first(item) < kept.end(item) && ((words[kept.first(item) + Entry.sequence] - oldest) | 0) < 0)
      this.drop(item, row, kept.first(item));
    if (Math.abs(floats[row + Row.factors]) < MIN_FACTOR)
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

  private addRatings(columns: RatingColumns, deliveries: Int32Array): void {
    const { words } = this.heap;
    for (let at = 0; at < deliveries.length; at += RatingDelivery.words) {
      const user = deliveries[at + Entry.user];
      const entry = columns.append(deliveries[at + RatingDelivery.item], deliveries, at);
      words[entry + Entry.user] = user === UNKNOWN_USER ? this.unknownUserRow : this.rows[user];
    }
  }
}
