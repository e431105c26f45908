import { existsSync } from 'node:fs';
import { access, constants, mkdir, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { failure, messageOf, usageError } from '../errors.js';
import type { Log } from '../log.js';
import type { Cluster } from '../shards/cluster.js';
import { writeModel } from '../storage/model-file.js';
import { sleep } from '../waiting.js';
import { unfitness } from './live-shards.js';

/** The first model goes out soon, whatever the interval, so that servers need not wait a whole one. */
const FIRST_TRY_MS = 1000;

/** Writes the live model to a file at an interval. A failure leaves the last good copy in place. */
export class Publisher {
  published = 0;
  failures = 0;
  /** In epoch milliseconds. */
  publishedAt: number | undefined;
  private written: string | undefined;
  private readonly closing = new AbortController();
  private readonly working: Promise<void>;

  private constructor(
    private readonly cluster: Cluster,
    private readonly path: string,
    every: number,
    private readonly log: Log,
  ) {
    this.working = this.work(every);
  }

  /** It takes over the cluster's links. A path that can never be written is refused now, and not a minute into the run. */
  static async start(cluster: Cluster, path: string, every: number, log: Log): Promise<Publisher> {
    const publisher = new Publisher(cluster, path, every, log);
    try {
      await mkdir(dirname(path), { recursive: true });
      await access(dirname(path), constants.W_OK);
      if ((await stat(path).catch(() => undefined))?.isDirectory()) throw new Error('it is a folder');
    } catch (error) {
      await publisher.close();
      throw usageError(
        `publish.file: ${path} cannot be written: ${messageOf(error)}. Name a file in a writable folder.`,
        error,
      );
    }
    return publisher;
  }

  /** Publishes what was learned since the last time. A run that was stopped goes on stopping if that fails. */
  async finish(wasStopped: boolean): Promise<void> {
    this.closing.abort();
    await this.working;
    await this.publish().catch((error: unknown) => {
      if (!wasStopped) throw failure(`${this.path} was not published: ${messageOf(error)}`, error);
      this.report(error);
    });
  }

  async close(): Promise<void> {
    this.closing.abort();
    for (const { link } of this.cluster.shards) link.close();
    await this.working;
  }

  private async work(every: number): Promise<void> {
    const { signal } = this.closing;
    for (;;) {
      await sleep(this.published + this.failures > 0 ? every : Math.min(every, FIRST_TRY_MS), signal);
      if (signal.aborted) return;
      await this.publish().catch((error: unknown) => signal.aborted || this.report(error));
    }
  }

  private report(error: unknown): void {
    this.failures++;
    this.log.warn(`${this.path} was not published, and stays as it was: ${messageOf(error)}`);
  }

  private async publish(): Promise<void> {
    const { cluster, path } = this;
    const mostLearned = (): number => Math.max(0, ...cluster.statuses.map(({ examples }) => examples));
    // Shards answer at slightly different moments, so each is held to what the others had learned before it was asked.
    await cluster.connect();
    const learned = mostLearned();
    if (learned === 0) return;
    await cluster.connect();
    for (const status of cluster.statuses) {
      const problem = unfitness(status, learned);
      if (problem) throw failure(`Shard ${status.index} is not fit to publish from: ${problem}. Let it catch up.`);
    }
    // An idle model is not written again, so that the age of the file is that of what it knows.
    const content = JSON.stringify(
      cluster.statuses.map(({ boot, examples, keys, settings }) => [boot, examples, keys, settings]),
    );
    if (content === this.written && existsSync(path)) return;
    await writeModel(path, cluster.model());
    if (this.published++ === 0) this.log.info(`Published ${path}`);
    this.written = content;
    this.publishedAt = Date.now();
  }
}
