import type { Loss } from '../../records/spec.js';
import { Refused } from '../refusal.js';
import type { Settings, SettlingMark, SettlingStatus } from '../rpc/generated/shard.js';
import { type SavedModel, ShardModel } from '../shard/shard-model.js';
import { Evidence, type SavedEvidence } from './evidence.js';
import { NO_MARK } from './mark.js';

/** After a wait, servers and exports that have not heard of its end can read the former model for this long. */
const GRACE_MS = 60_000;
/** A shard that has restored an older state does not hold the weights that callers were getting. */
const MIN_SHARE_OF_EXAMPLES = 0.9;

/** A part of a checkpoint's header. The frames of the former model follow those of the other models. */
export interface SavedSettling {
  mark: SettlingMark;
  former?: SavedModel;
  evidence?: SavedEvidence;
}

/** The parts of a shard's state that settling reads. */
interface Owner {
  readonly index: number;
  readonly count: number;
  readonly settings: Settings;
  model(id: number): ShardModel | undefined;
}

/** One shard's part in a wait: the mark, its share of the former model, and on shard 0 the evidence. */
export class ShardSettling {
  private mark = NO_MARK;
  private former: ShardModel | undefined;
  private evidence: Evidence | undefined;
  private endedAt = 0;

  constructor(private readonly owner: Owner) {}

  /** The former model, if checkpoints must hold it. */
  get savedModels(): ShardModel[] {
    return this.mark.former && this.former ? [this.former] : [];
  }

  /** Returns false, and changes nothing, unless the mark is newer than the current one. */
  adopt(mark: SettlingMark): boolean {
    if (mark.revision <= this.mark.revision) return false;
    const isNewWait = mark.waits !== this.mark.waits;
    if (this.mark.former && !mark.former) this.endedAt = Date.now();
    this.mark = mark;
    this.restartEvidence();
    if (!isNewWait) return true;
    this.former = undefined;
    this.takeSnapshot();
    return true;
  }

  /** Call this also once a seed has been loaded, since the mark is set before the seed can be served. */
  takeSnapshot(): void {
    const { former: entry, examples } = this.mark;
    const live = entry && this.owner.model(entry.id);
    if (this.former || !live || live.examples < MIN_SHARE_OF_EXAMPLES * examples) return;
    this.former = this.createFormer();
    this.former?.copy(live);
  }

  /** Call this when another model becomes the champion. */
  restartEvidence(saved?: SavedEvidence): void {
    const { index, settings } = this.owner;
    const { former, examples } = this.mark;
    this.evidence = former && index === 0 ? new Evidence(settings.loss as Loss, examples, saved) : undefined;
  }

  /** Takes the champion's part of each push. */
  observe(scores: Float32Array, examples: number): void {
    this.evidence?.add(scores, examples);
  }

  /**
   * Returns the former model if it is the one whose features the caller has. A server that has yet to hear of a wait
   * therefore never reads the changed weights.
   */
  standIn(id: number | undefined, waitsEnded: number | undefined): ShardModel | undefined {
    const { former, mark } = this;
    if (waitsEnded === undefined || waitsEnded >= mark.waits) return undefined;
    if (!former || waitsEnded < mark.waits - 1) throw new Refused('STALE', 'its model’s features have changed');
    return former.entry.id === id ? former : undefined;
  }

  /** Frees the former model once nobody can need it. */
  tick(): void {
    if (!this.mark.former && Date.now() - this.endedAt > GRACE_MS) this.former = undefined;
  }

  status(): SettlingStatus | undefined {
    const { mark, former, evidence } = this;
    if (mark === NO_MARK) return undefined;
    return { mark, hasFormer: former !== undefined, progress: evidence ? JSON.stringify(evidence.progress()) : '' };
  }

  save(): SavedSettling | undefined {
    const { mark, savedModels, evidence } = this;
    return mark === NO_MARK ? undefined : { mark, former: savedModels[0]?.save(), evidence: evidence?.save() };
  }

  /** The former model's keys are read afterwards. */
  restore({ mark, former, evidence }: SavedSettling): void {
    this.mark = mark;
    this.restartEvidence(evidence);
    if (!former) return;
    this.former = this.createFormer();
    this.former?.restore(former);
  }

  private createFormer(): ShardModel | undefined {
    const { settings, count } = this.owner;
    const { former: entry } = this.mark;
    if (!entry) return undefined;
    const model = new ShardModel(entry, settings, false);
    // A snapshot is never learned, so it needs no admission sketch, and it must not lose a key to a new limit.
    model.configure(entry, { ...settings, admitAfter: 0, expireAfterSeconds: 0, maxBytes: 0 }, count);
    return model;
  }
}
