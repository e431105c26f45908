import type { Problem } from '../base/health.js';
import type { StrongFeature } from '../learning/model.js';
import type { Status } from '../parameter-server/rpc/generated/shard.js';
import type { ModelSource, ModelState, Predictor } from './predictor.js';
import { Predictors } from './predictors.js';
import { Refusal } from './refusal.js';
import type { WatchedFile } from './watched-file.js';

const CHECK_EVERY_MS = 500;

export interface SnapshotHolder {
  /** The last good copy of the live model, if there is one. */
  snapshot(): ModelSource | undefined;
  /** Whether the snapshot must answer even though the live model could. */
  readonly isHolding: boolean;
}

export interface FallbackOptions {
  hold?: SnapshotHolder;
  /** Opens and watches the file with the last good model, if there is one. */
  openFile(): Promise<WatchedFile | undefined>;
}

function predictorOf(source: ModelSource | undefined): Predictor | undefined {
  try {
    return source?.current();
  } catch {
    return undefined;
  }
}

/**
 * Answers from a pipeline's newest model, but from its last good one during a rebuild, a hold or the loss of a shard.
 * The fallback file is in memory only while it is needed.
 */
export class FallbackModelSource implements ModelSource {
  private file: WatchedFile | undefined;
  private updating: Promise<void> | undefined;
  private readonly copies = new WeakMap<Predictor, Predictor>();
  private isClosed = false;
  private readonly timer = setInterval(() => this.updateFile(), CHECK_EVERY_MS).unref();

  constructor(
    private readonly newest: ModelSource,
    private readonly options: FallbackOptions,
  ) {}

  current(name?: string): Predictor {
    const fallback = predictorOf(this.fallback());
    if (fallback && (name ?? fallback.name) === fallback.name) return this.ownCopyOf(fallback);
    const predictor = this.newest.current(name);
    if (this.options.hold?.isHolding && name === undefined)
      throw new Refusal(
        'unavailable',
        'Another trainer has put the model on hold, and this one has no snapshot. Send the request to that trainer.',
      );
    return predictor;
  }

  state(): ModelState {
    const fallback = this.fallback();
    const newest = this.newest.state();
    const state = { ...newest, held: this.options.hold?.isHolding || newest.held };
    if (!fallback) return state;
    if (fallback !== this.file) return { ...state, source: 'snapshot' };
    return { ...state, ...fallback.state(), loads: state.loads, failedLoads: state.failedLoads };
  }

  problems(): Problem[] {
    const problems = this.newest.problems?.() ?? [];
    const fallback = this.fallback();
    if (!fallback) return problems;
    const place = fallback === this.file ? this.file.path : 'the snapshot';
    const meanwhile = `Meanwhile callers get the model of ${fallback.current().examples} examples in ${place}.`;
    return problems.map((problem) => ({ ...problem, severity: 'warning', cause: `${problem.cause} ${meanwhile}` }));
  }

  statuses(): (Status | undefined)[] {
    return this.newest.statuses?.() ?? [];
  }

  async strongest(limit: number): Promise<StrongFeature[]> {
    return (await (this.fallback() ?? this.newest).strongest?.(limit)) ?? [];
  }

  async refresh(asksAll: boolean): Promise<void> {
    await this.newest.refresh?.(asksAll);
    this.updateFile();
    await this.updating;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearInterval(this.timer);
    await this.updating;
    await Promise.all([this.newest.close(), this.file?.close()]);
  }

  /** A predictor takes one call at a time, and the library and a server may both answer from one snapshot. */
  private ownCopyOf(shared: Predictor): Predictor {
    if (!shared.weights || shared === predictorOf(this.file)) return shared;
    // A hold distrusts the live weights. The supplied columns stay live, as old values would be wrong at once.
    const supplierOf = (): Predictor['supplier'] => predictorOf(this.newest)?.supplier ?? shared.supplier;
    const copy =
      this.copies.get(shared) ?? new Predictors(undefined, supplierOf).over(shared, shared.weights, shared.version);
    this.copies.set(shared, copy);
    return copy;
  }

  private get isNeeded(): boolean {
    return this.options.hold?.isHolding || predictorOf(this.newest) === undefined;
  }

  /** Returns what answers in place of the newest model. A snapshot has passed its checks, so it is preferred to the file. */
  private fallback(): ModelSource | undefined {
    if (!this.isNeeded) return undefined;
    return this.options.hold?.snapshot() ?? (predictorOf(this.file) && this.file);
  }

  private updateFile(): void {
    const update = async (): Promise<void> => {
      if (this.isNeeded && !this.options.hold?.snapshot()) {
        this.file ??= await this.options.openFile();
        return;
      }
      const unneeded = this.file;
      this.file = undefined;
      await unneeded?.close();
    };
    if (this.isClosed) return;
    this.updating ??= update().finally(() => {
      this.updating = undefined;
    });
  }
}
