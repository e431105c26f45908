import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Records } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { ScoredRequest } from '../../../serving/request-watches.js';
import type { ColumnCounts, Profile } from '../profile/profile.js';
import { copyChosen, Profiler } from '../profile/profiler.js';
import type { TrainingProfile } from '../profile/training-profile.js';
import { RequestWindow } from './request-window.js';

/** Requests are sampled within an allowance of records, in which a large record counts once for each kilobyte. */
const ALLOWANCE = { most: 2000, perSecond: 100, bytesPerRecord: 1024 };
/** The candidates of one request share a context, so a few of them say as much about it as all would. */
const CANDIDATES_PER_REQUEST = 4;
/** Of a request with many instances, enough are sampled to tell whether they share a context. */
const INSTANCES_PER_REQUEST = 16;
const MIN_INSTANCES_WITH_CONTEXT = 4;
/** A column with this many values in training is rarely the same in several records by chance. */
const MIN_VALUES_OF_CONTEXT = 5;

const distinctIn = (counts: ColumnCounts | undefined): number => (counts ? counts.values.size + counts.bins.size : 0);

/** Returns one random item from each of `count` equal runs of the items. */
function spreadOver(items: number[], count: number): number[] {
  if (count >= items.length) return items;
  return Array.from({ length: count }, (_, run) => items[Math.floor(((run + Math.random()) * items.length) / count)]);
}

/** Copies some records of the requests, and profiles them after the requests have been answered. */
export class RequestSampler {
  /** Independent records, and the records of requests that rank. */
  readonly instances = new RequestWindow();
  readonly candidates = new RequestWindow();
  /** Counts the changes to the windows. */
  version = 0;
  private allowance = ALLOWANCE.most;
  private refilledAt = performance.now();
  private work: Promise<void> = Promise.resolve();
  private reading: { spec: ModelSpec; specJson: string; profiler: Profiler } | undefined;

  constructor(
    private readonly trainingProfile: () => TrainingProfile | undefined,
    private readonly onError: (error: unknown) => void,
  ) {}

  /** Whether a request would be sampled just now. */
  hasAllowance(): boolean {
    const now = performance.now();
    this.allowance = Math.min(ALLOWANCE.most, this.allowance + (ALLOWANCE.perSecond * (now - this.refilledAt)) / 1000);
    this.refilledAt = now;
    return this.allowance > 0;
  }

  observe({ spec, records, scored, isRanking, unknownFields }: ScoredRequest): void {
    if (scored.length === 0) return;
    const cost = Math.max(1, records.bytes.length / records.count / ALLOWANCE.bytesPerRecord);
    const instances = Math.max(INSTANCES_PER_REQUEST, Math.floor(this.allowance / 2 / cost));
    const chosen = spreadOver(scored, isRanking ? CANDIDATES_PER_REQUEST : instances);
    const sample = copyChosen(records, chosen);
    const unknown = chosen.flatMap((record) => unknownFields.get(record) ?? []);
    this.allowance -= Math.max(chosen.length, sample.bytes.length / ALLOWANCE.bytesPerRecord);
    this.work = this.work.then(() => this.profile(spec, sample, isRanking, unknown)).catch(this.onError);
  }

  /** Resolves once the requests so far are in the windows, and old ones have left them. */
  async settle(): Promise<void> {
    await this.work;
    for (const window of [this.instances, this.candidates]) if (window.expire(performance.now())) this.version++;
  }

  private async profile(spec: ModelSpec, sample: Records, isRanking: boolean, unknownFields: string[]): Promise<void> {
    await nextTurn();
    const profiler = this.profilerFor(spec);
    await profiler.add(sample, 1);
    const profile = profiler.take();
    const window = isRanking || this.sharesContext(profile, profiler) ? this.candidates : this.instances;
    window.add(profile, unknownFields, performance.now());
    this.version++;
  }

  /** A caller may rank by sending instances. They then agree in a column that has many values, such as the user. */
  private sharesContext({ sampled, columns }: Profile, profiler: Profiler): boolean {
    const training = this.trainingProfile();
    if (!training || sampled < MIN_INSTANCES_WITH_CONTEXT) return false;
    const isVariedInTraining = (key: string): boolean =>
      [training.earlier, ...training.recent].some((part) => distinctIn(part.columns.get(key)) >= MIN_VALUES_OF_CONTEXT);
    const isShared = (counts: ColumnCounts): boolean =>
      counts.present === sampled && distinctIn(counts) === 1 && !counts.bins.has(0);
    const hasContext = profiler.columns.some(
      ({ key, followsTime }) => !followsTime && isShared(columns.get(key) as ColumnCounts) && isVariedInTraining(key),
    );
    return hasContext && [...columns.values()].some((counts) => distinctIn(counts) > 1);
  }

  /** Each version of a model has a spec object of its own, which is mostly equal to the last. */
  private profilerFor(spec: ModelSpec): Profiler {
    const { reading } = this;
    if (reading?.spec === spec) return reading.profiler;
    const specJson = JSON.stringify(spec);
    const profiler = reading?.specJson === specJson ? reading.profiler : new Profiler(spec, 'predict');
    this.reading = { spec, specJson, profiler };
    return profiler;
  }
}
