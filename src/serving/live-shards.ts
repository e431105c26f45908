import { isInterruption, messageOf, quote } from '../base/errors.js';
import type { Problem } from '../base/health.js';
import { bytesOf, floatsOf } from '../base/vectors.js';
import { within } from '../base/waiting.js';
import type { StrongFeature } from '../learning/model.js';
import { checkEncoding } from '../learning/model-file.js';
import { servedSpecOf, specOf } from '../parameter-server/client/cluster.js';
import { liveSections } from '../parameter-server/client/sections.js';
import type { ShardClient } from '../parameter-server/client/shard-client.js';
import { strongestInShards } from '../parameter-server/client/strongest.js';
import { championStateIn, examplesOf, modelEntriesOf, newestSettings } from '../parameter-server/model-set.js';
import type { ModelEntry, Pull, Pulled, Settings, Status } from '../parameter-server/rpc/generated/shard.js';
import { formerModelIn, waitsEndedIn } from '../parameter-server/settling/mark.js';
import { settlingProblems } from '../parameter-server/settling/report.js';
import type { ModelSpec } from '../records/spec.js';
import type { ColumnSupplier } from './column-supplier.js';
import { liveSupplier } from './live-supplier.js';
import type { ModelSource, ModelState, Predictor, Weights } from './predictor.js';
import { Predictors } from './predictors.js';
import { noSuchModel, Refusal } from './refusal.js';
import { type LiveShardsOptions, NO_REPLY, ShardMonitor } from './shard-monitor.js';

interface LiveModel {
  entry: ModelEntry;
  examples: number;
  /** Set if this is the former model, which answers while changed features settle. */
  formerSpec?: ModelSpec;
  predictors: Predictors;
  /** Created on first use, since its parser is costly. */
  predictor?: Predictor;
}

/** Serves the models in the shards. Each round of requests pulls the weights as they are at that moment. */
export class LiveShards implements ModelSource {
  private readonly monitor: ShardMonitor;
  /** In the order of the model set. */
  private models: LiveModel[] = [];
  private waitsEnded = 0;
  private readonly supplier: ColumnSupplier;

  /** Takes ownership of the clients. */
  constructor(
    clients: ShardClient[],
    private readonly options: LiveShardsOptions,
  ) {
    this.monitor = new ShardMonitor(clients, options, (status) => this.updateModels(status));
    this.supplier = liveSupplier(this.monitor, options.shardTimeout);
  }

  current(name?: string): Predictor {
    this.monitor.assertEnoughShards(this.monitor.missing());
    const model = name === undefined ? this.champion() : this.models.find(({ entry }) => entry.name === name);
    if (!model) {
      const names = this.models.map(({ entry }) => entry.name);
      throw noSuchModel(name as string, names);
    }
    const { entry, examples } = model;
    if (examples === 0)
      throw new Refusal('unavailable', `The model ${quote(entry.name)} has learned nothing yet. Try again later.`);
    const { waitsEnded } = this;
    const pull: Weights['pull'] = (keys) => this.pull(keys, entry, waitsEnded);
    const weights: Weights = { shardCount: this.monitor.shards.length, pull };
    model.predictor ??= model.predictors.over(
      {
        name: entry.name,
        spec: model.formerSpec ?? servedSpecOf(entry, this.statuses()),
        examples,
        sections: this.sections(),
      },
      weights,
    );
    return model.predictor;
  }

  state(): ModelState {
    const missingShards = this.monitor.missing();
    if (this.champion()?.formerSpec) return { source: 'snapshot', held: true, missingShards };
    return { source: 'shards', missingShards };
  }

  problems(): Problem[] {
    return [...this.monitor.problems(), ...settlingProblems(this.statuses())];
  }

  statuses(): (Status | undefined)[] {
    return this.monitor.shards.map(({ status }) => status);
  }

  strongest(limit: number): Promise<StrongFeature[]> {
    const clients = this.monitor.shards.filter(({ problem }) => !problem).map(({ client }) => client);
    const { spec } = this.current();
    const served = { model: this.options.name, modelId: this.champion().entry.id, waitsEnded: this.waitsEnded };
    return strongestInShards(clients, served, spec, limit);
  }

  refresh(asksAll = false): Promise<void> {
    return this.monitor.refresh(asksAll);
  }

  async close(): Promise<void> {
    this.monitor.close();
  }

  /** A shard that has a problem is not asked, as it may hang. */
  private sections(): Predictor['sections'] {
    const usable = this.monitor.shards.filter(({ problem }) => !problem);
    return liveSections(
      usable.map(({ client }) => client),
      usable.flatMap(({ status }) => status ?? []),
    );
  }

  private champion(): LiveModel {
    const { champion } = championStateIn(this.statuses());
    const former = this.models.find(({ formerSpec }) => formerSpec);
    return former ?? this.models.find(({ entry }) => entry.id === champion) ?? this.models[0];
  }

  private async pull(
    keys: Int32Array[],
    { id, name }: ModelEntry,
    waitsEnded: number,
  ): Promise<(Float32Array | undefined)[]> {
    const { monitor, options } = this;
    monitor.noteRequest();
    const pulls = monitor.shards.map(async (shard, index) => {
      if (shard.problem) return undefined;
      if (keys[index].length === 0) return new Float32Array(0);
      try {
        const pull: Pull = {
          model: options.name,
          modelId: id,
          waitsEnded,
          keys: bytesOf(keys[index]),
          learning: false,
        };
        const reply = await within(options.shardTimeout, shard.client.call({ pull }));
        if (reply) return floatsOf((reply.pulled as Pulled).values);
        monitor.setProblem(shard, NO_REPLY);
      } catch (error) {
        // A shard that cannot serve one of the other models can still serve the champion.
        if (!isInterruption(error) && id !== this.champion().entry.id) {
          shard.wake.abort();
          throw new Refusal('unavailable', `The model ${quote(name)} cannot answer: ${messageOf(error)} Try again.`);
        }
        monitor.setProblem(shard, messageOf(error));
      }
      shard.wake.abort();
      return undefined;
    });
    const pulled = await Promise.all(pulls);
    monitor.assertEnoughShards(pulled.flatMap((values, index) => (values ? [] : [index])));
    return pulled;
  }

  private updateModels(latest: Status): void {
    const statuses = [latest, ...this.statuses().flatMap((status) => status ?? [])];
    const entries = modelEntriesOf(newestSettings(statuses.map(({ settings }) => settings)) as Settings);
    for (const entry of entries) checkEncoding(specOf(entry), 'its model');
    const former = formerModelIn(statuses);
    // The former model may have left the model set since a promotion.
    const absent = former && !entries.some(({ id }) => id === former.entry.id) ? [former.entry] : [];
    this.waitsEnded = waitsEndedIn(statuses);
    this.models = [...entries, ...absent].map((entry) => ({
      entry,
      examples: Math.max(...statuses.map((status) => examplesOf(status, entry.id))),
      ...(entry.id === former?.entry.id && { examples: former.examples, formerSpec: former.spec }),
      predictors:
        this.models.find((model) => model.entry.id === entry.id)?.predictors ??
        new Predictors(undefined, () => this.supplier),
    }));
  }
}
