import { messageOf, quote } from '../base/errors.js';
import { type Problem, rebuilding, shardUnavailable } from '../base/health.js';
import type { Log } from '../base/log.js';
import { sleep, within } from '../base/waiting.js';
import type { ShardClient } from '../parameter-server/client/shard-client.js';
import type { Status } from '../parameter-server/rpc/generated/shard.js';
import { progressOf } from '../parameter-server/shard/rebuild.js';
import { Refusal } from './refusal.js';

const POLL_MS = 1000;
/** After this long with no request and no learning, the shards are polled less often, until the next request. */
const IDLE = { afterMs: 20_000, pollMs: 5000 };
const RETRY_MS = 100;
/** A process that is starting may be too busy to receive a shard's first reply in the usual time. */
const FIRST_REPLY_MS = 3000;

export const NO_REPLY = 'it does not answer';
const NO_MODEL = 'it has learned nothing yet';
const REBUILDING = 'it is rebuilding';
const NOTHING_LEARNED: Problem = {
  code: 'no_model',
  severity: 'error',
  cause: 'The model has learned no example yet.',
  remedy: 'Predictions start once a trainer has learned from its source.',
};

export interface LiveShardsOptions {
  /** The pipeline whose model the shards must hold. */
  name: string;
  /** Milliseconds without a reply after which a shard counts as missing. */
  shardTimeout: number;
  /** Whether predictions may take a missing shard's weights as zero. */
  mayDegrade: boolean;
  log: Log;
}

export interface MonitoredShard {
  client: ShardClient;
  /** The latest status, however old. */
  status?: Status;
  /** Why the shard cannot be used. Meanwhile it is sent no pulls, so that they do not pile up behind a shard that hangs. */
  problem?: string;
  /** Aborting this polls the shard at once. */
  wake: AbortController;
}

/**
 * Returns the reason why a shard's weights would give wrong scores, if there is one. `learnedByOthers` is the progress of
 * the other shards. It exposes a shard that lost its state, which otherwise answers as usual while it catches up.
 */
export function whyUnusable(status: Status, learnedByOthers: number): string | undefined {
  const { settings, examples, rebuildingTo } = status;
  if (rebuildingTo) return REBUILDING;
  if (progressOf(status) < learnedByOthers / 2) return `it has learned only ${examples} of ${learnedByOthers} examples`;
  return settings && examples > 0 ? undefined : NO_MODEL;
}

const isCatchingUp = (problem: string | undefined): boolean => problem === NO_MODEL || problem === REBUILDING;
const isFault = (problem: string | undefined): boolean => problem !== undefined && !isCatchingUp(problem);

/** Polls the status of each shard, and tracks which shards predictions can use. */
export class ShardMonitor {
  readonly shards: MonitoredShard[];
  private isClosed = false;
  private activeAt = performance.now();

  /** `onStatus` receives each status of a usable shard. If it throws, that shard counts as missing. */
  constructor(
    clients: ShardClient[],
    private readonly options: LiveShardsOptions,
    private readonly onStatus: (status: Status) => void,
  ) {
    this.shards = clients.map((client) => ({ client, problem: NO_MODEL, wake: new AbortController() }));
    for (const [index, shard] of this.shards.entries()) void this.keepPolling(shard, index);
  }

  missing(): number[] {
    return this.shards.flatMap(({ problem }, index) => (problem ? [index] : []));
  }

  problems(): Problem[] {
    if (this.hasLearnedNothing) return [NOTHING_LEARNED];
    const severity = this.canAnswerWithout(this.missing()) ? 'warning' : 'error';
    const problems = this.shards.flatMap(({ client, problem }) =>
      problem && problem !== REBUILDING ? shardUnavailable(client.name, problem) : [],
    );
    const rebuild = this.rebuildProblem();
    if (rebuild) problems.push(rebuild);
    return problems.map((problem) => ({ ...problem, severity }));
  }

  /** Throws a Refusal if predictions cannot do without these shards. */
  assertEnoughShards(missing: number[]): void {
    if (this.canAnswerWithout(missing)) return;
    if (this.hasLearnedNothing)
      throw new Refusal('unavailable', 'The model has learned nothing yet. Try again once examples have arrived.');
    const rebuild = this.rebuildProblem();
    if (rebuild) throw new Refusal('unavailable', `${rebuild.cause} Try again once it has caught up.`);
    const cause = (this.shards[missing[0]].problem ?? 'it did not answer in time').replace(/\.$/, '');
    throw new Refusal('unavailable', `Shard ${missing[0]} is missing: ${cause}. Try again when it is back.`);
  }

  /** Restores the usual rate of polling. */
  noteRequest(): void {
    if (this.isIdle) this.wakeAll();
    this.activeAt = performance.now();
  }

  /** Polls the shards that are catching up at once, and with `asksAll` the usable ones too. */
  async refresh(asksAll: boolean): Promise<void> {
    const polls = this.shards.flatMap((shard, index) =>
      isCatchingUp(shard.problem) || (asksAll && !shard.problem) ? [this.poll(shard, index)] : [],
    );
    if (polls.length > 0) await within(this.options.shardTimeout, Promise.all(polls));
  }

  setProblem(shard: MonitoredShard, problem: string | undefined): void {
    if (this.isClosed) return;
    const { log } = this.options;
    const fields = { shard: shard.client.name, cause: problem };
    if (isFault(problem) && !isFault(shard.problem)) log.warn('Predictions cannot use a shard', fields);
    if (!problem && isFault(shard.problem)) log.info('Predictions can use a shard again', fields);
    shard.problem = problem;
  }

  close(): void {
    this.isClosed = true;
    this.wakeAll();
    for (const { client } of this.shards) client.link.close();
  }

  private get hasLearnedNothing(): boolean {
    return this.shards.every(({ problem }) => problem === NO_MODEL);
  }

  private get isIdle(): boolean {
    return performance.now() - this.activeAt > IDLE.afterMs;
  }

  private canAnswerWithout(missing: number[]): boolean {
    return missing.length === 0 || (this.options.mayDegrade && missing.length < this.shards.length);
  }

  private rebuildProblem(): Problem | undefined {
    const behind = this.shards.flatMap(({ problem, status }) => (problem === REBUILDING && status ? status : []));
    if (behind.length === 0) return undefined;
    const learned = Math.min(...behind.map(progressOf));
    return rebuilding(`has learned ${learned} of the ${behind[0].rebuildingTo} examples that it had`);
  }

  private wakeAll(): void {
    for (const { wake } of this.shards) wake.abort();
  }

  private async keepPolling(shard: MonitoredShard, index: number): Promise<void> {
    while (!this.isClosed) {
      shard.wake = new AbortController();
      await this.poll(shard, index);
      const interval = this.isIdle ? IDLE.pollMs : POLL_MS;
      await sleep(shard.problem ? RETRY_MS : interval, shard.wake.signal);
    }
  }

  private async poll(shard: MonitoredShard, index: number): Promise<void> {
    const others = this.shards.flatMap((other) => (other !== shard && other.status ? progressOf(other.status) : []));
    const learnedByOthers = Math.max(0, ...others);
    const timeout = Math.max(this.options.shardTimeout, shard.status ? 0 : FIRST_REPLY_MS);
    const timer = setTimeout(() => this.setProblem(shard, NO_REPLY), timeout);
    try {
      const status = await shard.client.greet();
      this.setProblem(shard, this.recordStatus(shard, index, status, learnedByOthers));
    } catch (error) {
      this.setProblem(shard, messageOf(error));
    }
    clearTimeout(timer);
  }

  /** Returns the reason why the shard cannot be used, if there is one. */
  private recordStatus(
    shard: MonitoredShard,
    index: number,
    status: Status,
    learnedByOthers: number,
  ): string | undefined {
    const { name } = this.options;
    const count = this.shards.length;
    if (status.index !== index || status.count !== count)
      return `it is shard ${status.index} of ${status.count}, but is listed as ${index} of ${count}; correct shards.addresses`;
    if (status.settings && status.settings.model !== name)
      return `it holds the model ${quote(status.settings.model)}, and not ${quote(name)}; set name to the former`;
    const isFirst = shard.status === undefined;
    if (status.examples !== shard.status?.examples) this.activeAt = performance.now();
    shard.status = status;
    // This shard's progress has yet to be compared with that of the others, so all are polled again first.
    if (isFirst && count > 1) {
      this.wakeAll();
      return NO_MODEL;
    }
    const problem = whyUnusable(status, learnedByOthers);
    if (!problem) this.onStatus(status);
    return problem;
  }
}
