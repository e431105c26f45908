import { failure, messageOf } from '../../base/errors.js';
import { forwardingLog, type Log } from '../../base/log.js';
import { readModel, writeModel } from '../../learning/model-file.js';
import type { Cluster } from '../../parameter-server/client/cluster.js';
import type { Edition } from '../../serving/editions.js';
import { liveEditions } from '../../serving/editions.js';
import { Predictors } from '../../serving/predictors.js';
import { WatchedFile } from '../../serving/watched-file.js';
import type { GuardFolder, GuardMemory, Snapshot } from './folder.js';
import type { GuardConfig } from './settings.js';

/** How soon to ask again when the shards have no model to give, as during a rebuild. */
const RETRY_MS = 1000;

export interface SnapshotParts {
  settings: GuardConfig;
  memory: GuardMemory;
  /** It takes over the folder, and the cluster's links. */
  folder: GuardFolder;
  cluster: Cluster;
  log: Log;
}

/** It has no snapshot until that is written. */
interface Candidate {
  snapshot?: Snapshot;
  examplesSince: number;
}

/**
 * Takes snapshots of the live model. Damage shows only in the examples that come after it, so a snapshot is a candidate
 * until a whole window of them has passed within the bounds.
 */
export class Snapshots {
  /** It is kept loaded, since a few batches of a broken feed ruin a model in less time than a file takes to load. */
  good: WatchedFile | undefined;
  failures = 0;
  private readonly predictors = new Predictors();
  private candidate: Candidate | undefined;
  private working: Promise<void> | undefined;
  private saving: Promise<void> = Promise.resolve();
  private isSaveQueued = false;
  private dueAt = 0;
  private isClosed = false;

  constructor(private readonly parts: SnapshotParts) {}

  /** Loads the good snapshot from before a restart. Call it before anything is served. */
  async restore(): Promise<void> {
    const { memory, folder, log } = this.parts;
    try {
      this.good = memory.snapshot && (await this.load(memory.snapshot));
    } catch (error) {
      if (memory.hold) {
        const remedy = `To serve and publish the live model in its place, remove ${folder.place}`;
        throw failure(`Serving holds on a snapshot that is lost: ${messageOf(error)} ${remedy}.`, error);
      }
      this.failures++;
      log.error(`The guard has lost its snapshot, and is unarmed until the next: ${messageOf(error)}`);
      memory.snapshot = undefined;
      this.save();
    }
  }

  async edition(): Promise<Edition | undefined> {
    const { memory, folder } = this.parts;
    const path = memory.snapshot && folder.pathOf(memory.snapshot);
    return path ? { identity: path, model: await readModel(path), isSnapshot: true } : undefined;
  }

  count(examples: number): void {
    if (this.candidate?.snapshot) this.candidate.examplesSince += examples;
  }

  /** For while all is well: it takes a candidate that is due, or approves one that has proved itself. */
  advance(): void {
    const { candidate } = this;
    const { snapshotEvery, windowExamples } = this.parts.settings;
    if (this.working || this.isClosed) return;
    if (candidate ? candidate.examplesSince < windowExamples : Date.now() < this.dueAt) return;
    if (!candidate) this.dueAt = Date.now() + snapshotEvery;
    this.working = (candidate ? this.approve(candidate) : this.take())
      .catch((error: unknown) => {
        this.candidate = undefined;
        this.report(error);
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

  /** Drops the good one too. */
  forget(): void {
    this.parts.memory.snapshot = this.good = this.candidate = undefined;
    this.dueAt = 0;
  }

  /** In the background, since a slow or full disk must not keep serving from being held. */
  save(): void {
    if (this.isSaveQueued) return;
    this.isSaveQueued = true;
    this.saving = this.saving.then(() => {
      this.isSaveQueued = false;
      return this.parts.folder.save(this.parts.memory).catch((error: unknown) => this.report(error));
    });
  }

  saved(): Promise<void> {
    return this.saving;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    for (const { link } of this.parts.cluster.shards) link.close();
    await this.working;
    // If the folder was deleted meanwhile, the next start must still learn of the hold.
    if (this.parts.memory.hold) this.save();
    await this.saving;
    await this.parts.folder.close();
  }

  private report(error: unknown): void {
    if (this.isClosed && this.working) return;
    this.failures++;
    this.parts.log.warn(`The guard could not bring ${this.parts.folder.place} up to date: ${messageOf(error)}`);
  }

  private async load(snapshot: Snapshot): Promise<WatchedFile> {
    const silence = forwardingLog(() => {});
    const file = new WatchedFile(this.parts.folder.pathOf(snapshot), silence, this.predictors);
    await file.load();
    return file;
  }

  private async take(): Promise<void> {
    const { folder, cluster, memory } = this.parts;
    const candidate: Candidate = { examplesSince: 0 };
    this.candidate = candidate;
    await this.saving;
    await folder.keepOnly(memory.snapshot);
    const edition = await liveEditions(cluster).newest();
    if (!edition) {
      this.candidate = undefined;
      this.dueAt = Date.now() + RETRY_MS;
      return;
    }
    const time = Date.now() + Number(Date.now() === memory.snapshot?.time);
    // The shards' count, since a champion that joined late has learned fewer.
    const examples = Math.min(...cluster.statuses.map((status) => status.examples));
    const snapshot = { time, generation: cluster.statuses[0].generation, examples };
    await writeModel(folder.pathOf(snapshot), edition.model);
    candidate.snapshot = snapshot;
  }

  private async approve(candidate: Candidate): Promise<void> {
    const { memory, folder, log } = this.parts;
    const snapshot = candidate.snapshot as Snapshot;
    const loaded = await this.load(snapshot);
    if (this.candidate !== candidate) return;
    if (!memory.snapshot) log.info(`The guard is armed, with a snapshot of ${snapshot.examples} examples`);
    memory.snapshot = snapshot;
    this.good = loaded;
    this.candidate = undefined;
    this.save();
    await this.saving;
    await folder.keepOnly(snapshot);
  }
}
