import { messageOf, quote } from '../errors.js';
import { checkEncoding } from '../formats/adapt.js';
import type { Log } from '../log.js';
import type { Pulled, Settings, Status } from '../rpc/generated/shard.js';
import { bytesOf, floatsOf } from '../rpc/link.js';
import type { ShardClient } from '../shards/client.js';
import { specOf } from '../shards/cluster.js';
import { strongestInShards } from '../shards/strongest.js';
import type { StrongFeature } from '../storage/strongest.js';
import { sleep, within } from '../waiting.js';
import type { ModelSource, ModelState, Predictor, Weights } from './predictor.js';
import { Predictors } from './predictors.js';
import { Refusal } from './refusal.js';

const POLL_MS = 1000;
const RETRY_MS = 100;
const NO_MODEL = 'it has learned nothing yet';

export interface LiveOptions {
  /** The pipeline whose model the shards must hold. */
  name: string;
  /** Milliseconds of silence after which a shard counts as missing. */
  patience: number;
  mayDegrade: boolean;
  log: Log;
}

/**
 * Why a shard's weights would give wrong scores, if they would. `learned` is what the others are known to have learned:
 * a shard that lost its state answers as usual while it learns all again.
 */
export function unfitness({ settings, examples }: Status, learned: number): string | undefined {
  if (examples < learned / 2) return `it has learned only ${examples} of ${learned} examples`;
  return settings && examples > 0 ? undefined : NO_MODEL;
}

interface Followed {
  client: ShardClient;
  /** The last that it gave, however long ago. */
  status?: Status;
  /** Set while it cannot be used. No pull is sent to it then, so nothing piles up behind a shard that hangs. */
  problem?: string;
  wake: AbortController;
}

/** The model in the shards, as it is at the moment of each pull. */
export class LiveShards implements ModelSource, Weights {
  readonly shardCount: number;
  private readonly shards: Followed[];
  private readonly predictors = new Predictors();
  private predictor: Predictor | undefined;
  private isClosed = false;

  /** It takes the clients over. */
  constructor(
    clients: ShardClient[],
    private readonly options: LiveOptions,
  ) {
    this.shardCount = clients.length;
    this.shards = clients.map((client) => ({ client, problem: NO_MODEL, wake: new AbortController() }));
    for (const [index, shard] of this.shards.entries()) void this.follow(shard, index);
  }

  current(): Predictor {
    this.insistOnEnough(this.missing());
    return this.predictor as Predictor;
  }

  state(): ModelState {
    return { source: 'shards', missingShards: this.missing() };
  }

  statuses(): (Status | undefined)[] {
    return this.shards.map(({ status }) => status);
  }

  strongest(most: number): Promise<StrongFeature[]> {
    const clients = this.shards.filter(({ problem }) => !problem).map(({ client }) => client);
    return strongestInShards(clients, this.options.name, this.current().spec, most);
  }

  async pull(keys: Int32Array[]): Promise<(Float32Array | undefined)[]> {
    const pulls = this.shards.map(async (shard, index) => {
      if (shard.problem) return undefined;
      if (keys[index].length === 0) return new Float32Array(0);
      try {
        const pull = { model: this.options.name, keys: bytesOf(keys[index]), learning: false };
        const reply = await within(this.options.patience, shard.client.call({ pull }));
        if (reply) return floatsOf((reply.pulled as Pulled).values);
        this.judge(shard, 'it does not answer');
      } catch (error) {
        this.judge(shard, messageOf(error));
      }
      shard.wake.abort();
      return undefined;
    });
    const pulled = await Promise.all(pulls);
    this.insistOnEnough(pulled.flatMap((values, index) => (values ? [] : [index])));
    return pulled;
  }

  /** Asks the missing shards at once, for a caller that knows that they have just learned. */
  async refresh(): Promise<void> {
    const asked = this.shards.flatMap((shard, index) => (shard.problem === NO_MODEL ? [this.ask(shard, index)] : []));
    if (asked.length > 0) await within(this.options.patience, Promise.all(asked));
  }

  async close(): Promise<void> {
    this.isClosed = true;
    for (const { client, wake } of this.shards) {
      wake.abort();
      client.link.close();
    }
  }

  private missing(): number[] {
    return this.shards.flatMap(({ problem }, index) => (problem ? [index] : []));
  }

  private insistOnEnough(missing: number[]): void {
    if (missing.length === 0 || (this.options.mayDegrade && missing.length < this.shardCount)) return;
    if (this.shards.every(({ problem }) => problem === NO_MODEL))
      throw new Refusal('unavailable', 'The model has learned nothing yet. Try again once examples have arrived.');
    const cause = (this.shards[missing[0]].problem ?? 'it did not answer in time').replace(/\.$/, '');
    throw new Refusal('unavailable', `Shard ${missing[0]} is missing: ${cause}. Try again when it is back.`);
  }

  private async follow(shard: Followed, index: number): Promise<void> {
    while (!this.isClosed) {
      shard.wake = new AbortController();
      await this.ask(shard, index);
      await sleep(shard.problem ? RETRY_MS : POLL_MS, shard.wake.signal);
    }
  }

  private async ask(shard: Followed, index: number): Promise<void> {
    const learned = Math.max(0, ...this.shards.map((other) => (other === shard ? 0 : (other.status?.examples ?? 0))));
    const silence = setTimeout(() => this.judge(shard, 'it does not answer'), this.options.patience);
    try {
      this.judge(shard, this.adopt(shard, index, await shard.client.greet(), learned));
    } catch (error) {
      this.judge(shard, messageOf(error));
    }
    clearTimeout(silence);
  }

  /** Takes up a shard's status, and gives the reason if it cannot be used. */
  private adopt(shard: Followed, index: number, status: Status, learned: number): string | undefined {
    const { name } = this.options;
    if (status.index !== index || status.count !== this.shardCount)
      return `it is shard ${status.index} of ${status.count}, but is listed as ${index} of ${this.shardCount}; correct shards.addresses`;
    if (status.settings && status.settings.model !== name)
      return `it holds the model ${quote(status.settings.model)}, and not ${quote(name)}; set name to the former`;
    const isFirst = shard.status === undefined;
    shard.status = status;
    // The others have not been held to this one's count yet, nor it to theirs.
    if (isFirst && this.shardCount > 1) {
      for (const { wake } of this.shards) wake.abort();
      return NO_MODEL;
    }
    const problem = unfitness(status, learned);
    if (problem) return problem;
    const spec = specOf(status.settings as Settings);
    checkEncoding(spec, 'its model');
    this.predictor = this.predictors.over({ name, spec, examples: Math.max(learned, status.examples) }, this);
    return undefined;
  }

  private judge(shard: Followed, problem: string | undefined): void {
    const { log } = this.options;
    const isFault = (text: string | undefined): boolean => text !== undefined && text !== NO_MODEL;
    if (this.isClosed) return;
    if (isFault(problem) && !isFault(shard.problem))
      log.warn(`Predictions lack shard ${shard.client.name}: ${problem}`);
    if (!problem && isFault(shard.problem)) log.info(`Predictions have shard ${shard.client.name} again`);
    shard.problem = problem;
  }
}
