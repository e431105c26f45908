import { failure, messageOf } from '../../base/errors.js';
import { type Log, SILENT_LOG } from '../../base/log.js';
import { readModel, writeModel } from '../../learning/model-file.js';
import type { Cluster } from '../../parameter-server/client/cluster.js';
import { liveModelVersions, type ModelVersion } from '../../serving/model-versions.js';
import { Predictors } from '../../serving/predictors.js';
import { WatchedFile } from '../../serving/watched-file.js';
import type { GuardFolder, Snapshot, StoredGuardState } from './folder.js';
import type { GuardConfig } from './settings.js';

/** The delay before another try when the shards cannot supply a model, as during a rebuild. */
const RETRY_MS = 1000;

export interface SnapshotContext {
  settings: GuardConfig;
  stored: StoredGuardState;
  /** `Snapshots` closes the folder and the cluster's connections. */
  folder: GuardFolder;
  cluster: Cluster;
  log: Log;
}

/** `snapshot` is set once the file has been written. */
interface Candidate {
  snapshot?: Snapshot;
  examplesSince: number;
}

/**
 * Takes snapshots of the live model. Damage shows only in later examples, so a snapshot stays a candidate until a whole
 * window of examples has passed within the bounds.
 */
export class Snapshots {
  /** The approved snapshot stays loaded, because corrupt data can ruin a model faster than a file loads. */
  good: WatchedFile | undefined;
  failures = 0;
  private readonly predictors = new Predictors();
  private candidate: Candidate | undefined;
  private working: Promise<void> | undefined;
  private saving: Promise<void> = Promise.resolve();
  private isSaveQueued = false;
  private dueAt = 0;
  private isClosed = false;

  constructor(private readonly context: SnapshotContext) {}

  /** Loads the good snapshot from before a restart. Call it before anything is served. */
  async restore(): Promise<void> {
    const { stored, folder, log } = this.context;
    try {
      this.good = stored.snapshot && (await this.load(stored.snapshot));
    } catch (error) {
      if (stored.hold) {
        const remedy = `To serve and publish the live model instead, remove ${folder.path}`;
        throw failure(`The guard is holding, but its snapshot cannot be loaded: ${messageOf(error)} ${remedy}.`, error);
      }
      this.failures++;
      log.error(`The guard cannot load its snapshot, and is unarmed until it takes another: ${messageOf(error)}`);
      stored.snapshot = undefined;
      this.save();
    }
  }

  async version(): Promise<ModelVersion | undefined> {
    const { stored, folder } = this.context;
    const path = stored.snapshot && folder.pathOf(stored.snapshot);
    return path ? { identity: path, model: await readModel(path), isSnapshot: true } : undefined;
  }

  /** Scores that were made before the candidate was taken, at an early release, say nothing about it. */
  count(examples: number, scoredAt = Infinity): void {
    if (this.candidate?.snapshot && scoredAt >= this.candidate.snapshot.time) this.candidate.examplesSince += examples;
  }

  /**
   * Takes a candidate if one is due, or approves one that has lasted a window. Call it only while no bound is broken.
   */
  advance(): void {
    const { candidate } = this;
    const { snapshotEvery, windowExamples } = this.context.settings;
    if (this.working || this.isClosed) return;
    if (candidate ? candidate.examplesSince < windowExamples : Date.now() < this.dueAt) return;
    if (!candidate) this.dueAt = Date.now() + snapshotEvery;
    this.working = (candidate ? this.approve(candidate) : this.take())
      .catch((error: unknown) => {
        this.candidate = undefined;
        this.reportFailure(error);
      })
      .finally(() => {
        this.working = undefined;
      });
  }

  /** Drops the candidate, even one that is being written or approved. The next is then due at once. */
  discard(): void {
    if (this.candidate) this.dueAt = 0;
    this.candidate = undefined;
  }

  /** Drops both the candidate and the approved snapshot. */
  forget(): void {
    this.context.stored.snapshot = undefined;
    this.good = undefined;
    this.candidate = undefined;
    this.dueAt = 0;
  }

  /** Saves in the background, so that a slow or full disk cannot delay a hold. */
  save(): void {
    if (this.isSaveQueued) return;
    this.isSaveQueued = true;
    this.saving = this.saving.then(() => {
      this.isSaveQueued = false;
      return this.context.folder.save(this.context.stored).catch((error: unknown) => this.reportFailure(error));
    });
  }

  saved(): Promise<void> {
    return this.saving;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    for (const { link } of this.context.cluster.shards) link.close();
    await this.working;
    // If the folder was deleted meanwhile, the next start must still learn of the hold.
    if (this.context.stored.hold) this.save();
    await this.saving;
    await this.context.folder.close();
  }

  private reportFailure(error: unknown): void {
    if (this.isClosed && this.working) return;
    this.failures++;
    this.context.log.warn(`The guard could not update its folder: ${messageOf(error)}`, {
      folder: this.context.folder.path,
    });
  }

  private async load(snapshot: Snapshot): Promise<WatchedFile> {
    const file = new WatchedFile(this.context.folder.pathOf(snapshot), SILENT_LOG, this.predictors);
    await file.load();
    return file;
  }

  private async take(): Promise<void> {
    const { folder, cluster, stored } = this.context;
    const candidate: Candidate = { examplesSince: 0 };
    this.candidate = candidate;
    await this.saving;
    await folder.keepOnly(stored.snapshot);
    const version = await liveModelVersions(cluster).newest();
    if (!version) {
      this.candidate = undefined;
      this.dueAt = Date.now() + RETRY_MS;
      return;
    }
    const time = Date.now() + Number(Date.now() === stored.snapshot?.time);
    // The shards' count is used, since a champion that joined late has learned fewer examples.
    const examples = Math.min(...cluster.statuses.map((status) => status.examples));
    const snapshot = { time, generation: cluster.statuses[0].generation, examples };
    await writeModel(folder.pathOf(snapshot), version.model);
    candidate.snapshot = snapshot;
  }

  private async approve(candidate: Candidate): Promise<void> {
    const { stored, folder, log } = this.context;
    const snapshot = candidate.snapshot as Snapshot;
    const loaded = await this.load(snapshot);
    if (this.candidate !== candidate) return;
    if (!stored.snapshot) log.info('The guard is armed', { snapshotExamples: snapshot.examples });
    stored.snapshot = snapshot;
    this.good = loaded;
    this.candidate = undefined;
    this.save();
    await this.saving;
    await folder.keepOnly(snapshot);
  }
}
