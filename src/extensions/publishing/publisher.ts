import { failure, messageOf } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import { sleep } from '../../base/waiting.js';
import type { ModelHeader } from '../../learning/model.js';
import type { ModelVersion, ModelVersionSource } from '../../serving/model-versions.js';
import type { PublishedFile } from './published-file.js';

/** The first model is published this soon, so that servers need not wait a whole interval. */
const FIRST_TRY_MS = 1000;

/** Writes the live model to a file at an interval. A failure leaves the last good copy in place. */
export class Publisher {
  published = 0;
  failures = 0;
  /** In epoch milliseconds. */
  publishedAt: number | undefined;
  /** Why the latest attempt failed, until one succeeds. */
  private problem: string | undefined;
  private publishedIdentity: string | undefined;
  private writing: Promise<void> = Promise.resolve();
  private readonly closing = new AbortController();
  private readonly loop: Promise<void>;

  /** The publisher closes the source and the file. */
  constructor(
    private readonly source: ModelVersionSource,
    private readonly file: PublishedFile,
    every: number,
    private readonly log: Log,
  ) {
    this.loop = this.publishEvery(every);
  }

  problems(): Problem[] {
    if (!this.problem) return [];
    const remedy = 'Servers of that file keep its last model. The trainer tries again at each publish.every.';
    return [{ code: 'publishing_failing', severity: 'warning', cause: this.problem, remedy }];
  }

  /** Publishes at once. A failure is reported, and the next interval tries again. */
  publishNow(): Promise<void> {
    return this.publish().catch((error: unknown) => this.reportFailure(error));
  }

  /** Publishes a final version. A failure is thrown, unless the run is already being stopped. */
  async finish(wasStopped: boolean): Promise<void> {
    this.closing.abort();
    await this.loop;
    await this.publish().catch((error: unknown) => {
      if (!wasStopped) throw failure(`${this.file.path} was not published: ${messageOf(error)}`, error);
      this.reportFailure(error);
    });
  }

  async close(): Promise<void> {
    this.closing.abort();
    this.source.close?.();
    await this.loop;
    // The file stays locked until a write from `publishNow` has ended. That call reports its own failure.
    await this.writing.catch(() => {});
    await this.file.close();
  }

  private async publishEvery(every: number): Promise<void> {
    const { signal } = this.closing;
    for (;;) {
      await sleep(this.published + this.failures > 0 ? every : Math.min(every, FIRST_TRY_MS), signal);
      if (signal.aborted) return;
      await this.publish().catch((error: unknown) => {
        if (!signal.aborted) this.reportFailure(error);
      });
    }
  }

  private reportFailure(error: unknown): void {
    this.failures++;
    this.problem = `${this.file.path} was not published, and stays as it was: ${messageOf(error)}`;
    this.log.warn(this.problem);
  }

  /** Writes are serialised, so that an older model cannot replace a newer one. */
  private publish(): Promise<void> {
    const write = async (): Promise<void> => {
      const version = await this.source.newest();
      if (version && this.isDue(version, await this.file.currentHeader())) await this.write(version);
      this.problem = undefined;
    };
    this.writing = this.writing.then(write, write);
    return this.writing;
  }

  private isDue({ identity, progress, isSnapshot }: ModelVersion, current: ModelHeader | undefined): boolean {
    if (!current) return true;
    // Another trainer may have published the live model just before it learned of the hold.
    if (isSnapshot && !current.publication?.isSnapshot) return true;
    // An unchanged model is not written again, so that the file's age is the model's age.
    if (identity === this.publishedIdentity) return false;
    const isOfTheseShards =
      this.publishedIdentity !== undefined || current.publication?.progress?.lineage === progress?.lineage;
    return isOfTheseShards || (this.source.mayReplaceOthers?.() ?? true);
  }

  private async write({ identity, model, progress, isSnapshot }: ModelVersion): Promise<void> {
    if (!(await this.file.replace(model, { progress, isSnapshot }))) return;
    if (this.published === 0) this.log.info('Published the model', { path: this.file.path });
    this.published++;
    this.publishedIdentity = identity;
    this.publishedAt = Date.now();
  }
}
