import { isInterruption, messageOf, quote } from '../base/errors.js';
import { type Problem, rebuilding, shardUnavailable } from '../base/health.js';
import type { Log } from '../base/log.js';
import { bytesOf, floatsOf } from '../base/vectors.js';
import { sleep, within } from '../base/waiting.js';
import type { StrongFeature } from '../learning/model.js';
import { checkEncoding } from '../learning/model-file.js';
import { servedSpecOf, specOf } from '../parameter-server/client/cluster.js';
import type { ShardClient } from '../parameter-server/client/shard-client.js';
import { strongestInShards } from '../parameter-server/client/strongest.js';
import { championStateIn, examplesOf, modelEntriesOf, newestSettings } from '../parameter-server/model-set.js';
import type { ModelEntry, Pulled, Settings, Status } from '../parameter-server/rpc/generated/shard.js';
import { progressOf } from '../parameter-server/shard/rebuild.js';
import type { ModelSource, ModelState, Predictor, Weights } from './predictor.js';
import { Predictors } from './predictors.js';
import { noSuchModel, Refusal } from './refusal.js';

const POLL_MS = 1000;
/** With no request and nothing learned for a while, the shards are asked less often. A request ends that. */
const DOZE = { afterMs: 20_000, pollMs: 5000 };
const RETRY_MS = 100;
/** A process that is starting is too busy to hear an answer in time. */
const FIRST_ANSWER_MS = 3000;
const NO_MODEL = 'it has learned nothing yet';
const REBUILDING = 'it is rebuilding';
const NOTHING_LEARNED: Problem = {
  code: 'no_model',
  severity: 'error',
  cause: 'The model has learned no example yet.',
  remedy: 'Predictions start once a trainer has learned from its source.',
};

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
export function unfitness(status: Status, learned: number): string | undefined {
  const { settings, examples, rebuildingTo } = status;
  if (rebuildingTo) return REBUILDING;
  if (progressOf(status) < learned / 2) return `it has learned only ${examples} of ${learned} examples`;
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

interface Served {
  predictors: Predictors;
  /** It is made when it is first asked for, since its parser is costly. */
  predictor?: Predictor;
  entrant: ModelEntry;
  examples: number;
}

/** The models in the shards, as they are at the moment of each pull. */
export class LiveShards implements ModelSource {
  readonly shardCount: number;
  private readonly shards: Followed[];
  /** In the order of the lineup. */
  private models: Served[] = [];
  private isClosed = false;
  private activeAt = performance.now();

  /** It takes the clients over. */
  constructor(
    clients: ShardClient[],
    private readonly options: LiveOptions,
  ) {
    this.shardCount = clients.length;
    this.shards = clients.map((client) => ({ client, problem: NO_MODEL, wake: new AbortController() }));
    for (const [index, shard] of this.shards.entries()) void this.follow(shard, index);
  }

  current(name?: string): Predictor {
    this.insistOnEnough(this.missing());
    const served = name === undefined ? this.champion() : this.models.find(({ entrant }) => entrant.name === name);
    if (!served)
      throw noSuchModel(
        name as string,
        this.models.map(({ entrant }) => entrant.name),
      );
    const { entrant, examples } = served;
    if (examples === 0)
      throw new Refusal('unavailable', `The model ${quote(entrant.name)} has learned nothing yet. Try again later.`);
    const weights: Weights = { shardCount: this.shardCount, pull: (keys) => this.pull(keys, entrant) };
    served.predictor ??= served.predictors.over(
      { name: entrant.name, spec: servedSpecOf(entrant, this.statuses()), examples },
      weights,
    );
    return served.predictor;
  }

  state(): ModelState {
    return { source: 'shards', missingShards: this.missing() };
  }

  problems(): Problem[] {
    if (this.shards.every(({ problem }) => problem === NO_MODEL)) return [NOTHING_LEARNED];
    const severity = this.hasEnough(this.missing()) ? 'warning' : 'error';
    const unavailable = this.shards.flatMap(({ client, problem }) =>
      problem && problem !== REBUILDING ? shardUnavailable(client.name, problem) : [],
    );
    const rebuild = this.rebuild();
    return [...unavailable, ...(rebuild ? [rebuild] : [])].map((problem) => ({ ...problem, severity }));
  }

  statuses(): (Status | undefined)[] {
    return this.shards.map(({ status }) => status);
  }

  strongest(most: number): Promise<StrongFeature[]> {
    const clients = this.shards.filter(({ problem }) => !problem).map(({ client }) => client);
    const { spec } = this.current();
    return strongestInShards(clients, { model: this.options.name, entrant: this.champion().entrant.id }, spec, most);
  }

  private champion(): Served {
    const { champion } = championStateIn(this.statuses());
    return this.models.find(({ entrant }) => entrant.id === champion) ?? this.models[0];
  }

  private async pull(keys: Int32Array[], { id, name }: ModelEntry): Promise<(Float32Array | undefined)[]> {
    if (this.isDozing) for (const { wake } of this.shards) wake.abort();
    this.activeAt = performance.now();
    const pulls = this.shards.map(async (shard, index) => {
      if (shard.problem) return undefined;
      if (keys[index].length === 0) return new Float32Array(0);
      try {
        const pull = { model: this.options.name, entrant: id, keys: bytesOf(keys[index]), learning: false };
        const reply = await within(this.options.patience, shard.client.call({ pull }));
        if (reply) return floatsOf((reply.pulled as Pulled).values);
        this.judge(shard, 'it does not answer');
      } catch (error) {
        // A shard that lacks one challenger is not missing for the callers of the others.
        if (!isInterruption(error) && id !== this.champion().entrant.id) {
          shard.wake.abort();
          throw new Refusal('unavailable', `The model ${quote(name)} cannot answer: ${messageOf(error)} Try again.`);
        }
        this.judge(shard, messageOf(error));
      }
      shard.wake.abort();
      return undefined;
    });
    const pulled = await Promise.all(pulls);
    this.insistOnEnough(pulled.flatMap((values, index) => (values ? [] : [index])));
    return pulled;
  }

  /** Asks the missing shards at once, for a caller that knows that they have just learned; or all, after a promotion. */
  async refresh(asksAll = false): Promise<void> {
    const isAsked = ({ problem }: Followed): boolean =>
      problem === NO_MODEL || problem === REBUILDING || (asksAll && !problem);
    const asked = this.shards.flatMap((shard, index) => (isAsked(shard) ? [this.ask(shard, index)] : []));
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

  private rebuild(): Problem | undefined {
    const behind = this.shards.flatMap(({ problem, status }) => (problem === REBUILDING && status ? status : []));
    if (behind.length === 0) return undefined;
    const learned = Math.min(...behind.map(progressOf));
    return rebuilding(`has learned ${learned} of the ${behind[0].rebuildingTo} examples that it had`);
  }

  private hasEnough(missing: number[]): boolean {
    return missing.length === 0 || (this.options.mayDegrade && missing.length < this.shardCount);
  }

  private insistOnEnough(missing: number[]): void {
    if (this.hasEnough(missing)) return;
    if (this.shards.every(({ problem }) => problem === NO_MODEL))
      throw new Refusal('unavailable', 'The model has learned nothing yet. Try again once examples have arrived.');
    const rebuild = this.rebuild();
    if (rebuild) throw new Refusal('unavailable', `${rebuild.cause} Try again once it has caught up.`);
    const cause = (this.shards[missing[0]].problem ?? 'it did not answer in time').replace(/\.$/, '');
    throw new Refusal('unavailable', `Shard ${missing[0]} is missing: ${cause}. Try again when it is back.`);
  }

  private get isDozing(): boolean {
    return performance.now() - this.activeAt > DOZE.afterMs;
  }

  private async follow(shard: Followed, index: number): Promise<void> {
    while (!this.isClosed) {
      shard.wake = new AbortController();
      await this.ask(shard, index);
      await sleep(shard.problem ? RETRY_MS : this.isDozing ? DOZE.pollMs : POLL_MS, shard.wake.signal);
    }
  }

  private async ask(shard: Followed, index: number): Promise<void> {
    const learned = Math.max(
      0,
      ...this.shards.map((other) => (other === shard || !other.status ? 0 : progressOf(other.status))),
    );
    const patience = Math.max(this.options.patience, shard.status ? 0 : FIRST_ANSWER_MS);
    const silence = setTimeout(() => this.judge(shard, 'it does not answer'), patience);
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
    if (status.examples !== shard.status?.examples) this.activeAt = performance.now();
    shard.status = status;
    // The others have not been held to this one's count yet, nor it to theirs.
    if (isFirst && this.shardCount > 1) {
      for (const { wake } of this.shards) wake.abort();
      return NO_MODEL;
    }
    const problem = unfitness(status, learned);
    if (problem) return problem;
    const statuses = [status, ...this.statuses().flatMap((other) => other ?? [])];
    const entrants = modelEntriesOf(newestSettings(statuses.map(({ settings }) => settings)) as Settings);
    for (const entrant of entrants) checkEncoding(specOf(entrant), 'its model');
    this.models = entrants.map((entrant) => ({
      entrant,
      predictors: this.models.find((served) => served.entrant.id === entrant.id)?.predictors ?? new Predictors(),
      examples: Math.max(...statuses.map((one) => examplesOf(one, entrant.id))),
    }));
    return undefined;
  }

  private judge(shard: Followed, problem: string | undefined): void {
    const { log } = this.options;
    const isFault = (text: string | undefined): boolean =>
      text !== undefined && text !== NO_MODEL && text !== REBUILDING;
    if (this.isClosed) return;
    if (isFault(problem) && !isFault(shard.problem))
      log.warn(`Predictions lack shard ${shard.client.name}: ${problem}`);
    if (!problem && isFault(shard.problem)) log.info(`Predictions have shard ${shard.client.name} again`);
    shard.problem = problem;
  }
}
