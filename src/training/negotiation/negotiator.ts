import { isDeepStrictEqual } from 'node:util';
import { adaptSpec } from '../../learning/inference/adapt.js';
import { checkLeaves } from '../../learning/inference/leaves.js';
import type { Model } from '../../learning/model.js';
import { readModel } from '../../learning/model-file.js';
import { modelDefinitionOf } from '../../learning/model-type.js';
import { type Cluster, specOf } from '../../parameter-server/client/cluster.js';
import { fillShards, seedShards } from '../../parameter-server/client/model-transfer.js';
import { decisionsIn, revisionsIn } from '../../parameter-server/column-revisions.js';
import { revisionOf } from '../../parameter-server/model-set.js';
import type { Settings } from '../../parameter-server/rpc/generated/shard.js';
import type { SettlingCoordinator } from '../../parameter-server/settling/coordinator.js';
import { rawColumnsOf } from '../../records/expressions/definitions.js';
import { withoutTrailer } from '../../records/expressions/supplied.js';
import { withDecisions } from '../../records/features/later-columns.js';
import { isDelimitedFormat, type Layout, type ModelSpec } from '../../records/spec.js';
import { loadModelSetPlanner, modelNames } from '../interfaces/extension.js';
import type { RebuildWatch } from '../online/rebuild-watch.js';
import { columnLines } from './column-lines.js';
import type { InferenceContext } from './context.js';
import { withNewExpressions } from './expressions.js';
import { OptimizerWatch } from './optimizer-watch.js';
import { sampleFor } from './samples.js';
import { checkName, infer, settingsFor } from './spec.js';

/** Whether a topic's stored layout, which a spec keeps as `feed`, still agrees with the settings. */
function fitsSettings(layout: Layout | undefined, { config: { input }, decoders }: InferenceContext): boolean {
  if (!layout) return false;
  if (decoders.format) return layout.format === decoders.format;
  const needsDecoder = ['avro', 'protobuf', 'module'].includes(layout.format);
  if (input.format === 'auto' ? needsDecoder : input.format !== layout.format) return false;
  if (!isDelimitedFormat(layout.format)) return !input.columns;
  const delimiter = input.delimiter === 'tab' ? '\t' : input.delimiter;
  const agrees = (given: unknown, stored: unknown): boolean => given === undefined || String(given) === String(stored);
  return (
    agrees(input.columns, layout.columns) &&
    agrees(delimiter, layout.delimiter) &&
    agrees(input.decimal, layout.decimal)
  );
}

/** Whether two specs were inferred alike, so that a weight means the same under both. */
const readsAlike = (a: ModelSpec, b: ModelSpec): boolean =>
  isDeepStrictEqual(rawColumnsOf(a), rawColumnsOf(b)) &&
  (['encoding', 'loss', 'normalize', 'target', 'rowNorm', 'classes', 'fields', 'leaves'] as const).every((part) =>
    isDeepStrictEqual(a[part], b[part]),
  );

/** Makes a trainer and the shards agree on one spec, at the start and after each interruption. */
export class SpecNegotiator {
  private spec: ModelSpec | undefined;
  /** The revision of the model set that this trainer last installed. */
  private revision = Infinity;
  private readonly optimizers: OptimizerWatch;

  constructor(
    private readonly context: InferenceContext,
    private readonly cluster: Cluster,
    private readonly rebuild?: RebuildWatch,
    private readonly settling?: SettlingCoordinator,
  ) {
    this.optimizers = new OptimizerWatch(context, cluster);
  }

  /** Call this after `cluster.connect`. Returns undefined if the signal aborts while the first records are awaited. */
  async negotiate(signal: AbortSignal): Promise<ModelSpec | undefined> {
    const { cluster, context } = this;
    const { config, source, log } = context;
    const isFirst = this.spec === undefined;
    const hasLearned = cluster.statuses.some(({ records }) => records > 0);
    if (hasLearned || !isFirst) this.warnOfEmptyShards();
    if (revisionOf(cluster.settings) > this.revision) return this.follow(cluster.settings as Settings, signal);

    // The first spec comes from the shards, from a seed file or from the first records, in that order.
    const seed =
      config.model.from && cluster.statuses.some(({ records }) => records === 0)
        ? await readModel(config.model.from)
        : undefined;
    const seeded = seed && adaptSpec(seed.spec, config, config.model.from as string, true);
    let stored = cluster.settings;
    if (!stored) {
      const inference = this.spec || seeded ? undefined : await infer(context, signal);
      const proposal = this.spec ?? (seeded ? { ...seeded.spec, feed: undefined } : inference?.spec);
      if (!proposal) return undefined;
      for (const warning of [...(inference?.warnings ?? []), ...(seeded?.changes ?? [])]) log.warn(warning);
      stored = await cluster.propose(settingsFor(config, proposal));
    }
    checkName(stored, config);

    // The stored spec is then adapted to whatever has changed in the settings. `lineup` is the stored model set.
    const hasModelSet = stored.lineup || config.model.name || modelNames(config).length > 1;
    const planner = hasModelSet ? await loadModelSetPlanner() : undefined;
    const mainEntry = planner?.mainEntry(config, stored) ?? stored;
    const own = specOf(mainEntry);
    // A seed's weights mean nothing under other inferred columns. If nothing is learned yet, the seed's columns are
    // used.
    const base = seeded && !hasLearned && !readsAlike(own, seeded.spec) ? { ...seeded.spec, feed: undefined } : own;
    const decisions = decisionsIn(revisionsIn(cluster.statuses));
    const { spec, changes } = adaptSpec(base, config, 'the stored model', false, decisions);
    if (isFirst && config.model.leaves) await checkLeaves(spec, config.model.leaves, log);
    const fittingSeed = seed && readsAlike(spec, seed.spec) ? seed : undefined;
    if (seed && !fittingSeed) log.warn(`${config.model.from} is not what this state began from, and is not loaded`);

    // The seed is loaded early, so that it answers callers while the steps below wait for the first records.
    const seedsEarly = fittingSeed !== undefined && !stored.lineup;
    if (seedsEarly && !(await this.install(settingsFor(config, spec, mainEntry), fittingSeed, signal)))
      return undefined;
    const completed = await withNewExpressions(context, seed?.spec ?? own, spec, signal);
    if (!completed) return undefined;
    spec.columns = completed.columns;
    if (source.needsStoredLayout && !fitsSettings(spec.feed, context)) {
      spec.feed = this.spec?.feed ?? (await sampleFor(context, spec, signal))?.records.layout;
      if (!spec.feed) return undefined;
      spec.feed = withoutTrailer(spec.feed);
    }
    const settings = settingsFor(config, spec, mainEntry);
    if (this.optimizers.isOverruled(mainEntry)) settings.optimizer = mainEntry.optimizer;
    if (planner) {
      settings.lineup = await planner.plan(context, cluster, stored, settings, signal);
      if (!settings.lineup) return undefined;
    }
    if (!(await this.install(settings, seedsEarly ? undefined : fittingSeed, signal))) return undefined;
    this.revision = revisionOf(cluster.settings);
    this.optimizers.installed(settings);
    const startingBlocks = fittingSeed ? undefined : modelDefinitionOf(spec.type).keyed?.startingBlocks?.(spec);
    if (startingBlocks) await fillShards(cluster, startingBlocks, spec);
    if (isFirst) {
      for (const change of changes) log.info(`Changed: ${change}`);
      log.info(`Columns: ${columnLines(withDecisions(spec, decisions)).join('; ')}`);
    }
    this.spec = spec;
    return spec;
  }

  private warnOfEmptyShards(): void {
    const { shards, statuses } = this.cluster;
    const empty = shards.filter((_, index) => !statuses[index].settings).map(({ name }) => name);
    if (empty.length === 0) return;
    this.context.log.warn(
      `Shard ${empty.join(', ')} has no state, and its keys are learned again from the source. "freshet restore" would be quicker.`,
    );
  }

  /** Sends the settings and any seed to the shards. Returns false if the signal aborted first. */
  private async install(settings: Settings, seed: Model | undefined, signal: AbortSignal): Promise<boolean> {
    const { cluster } = this;
    const { config, source, log } = this.context;
    await (this.settling ? this.settling.configure(settings, seed) : cluster.configure(settings));
    // The check comes before seeding, because a seed must not be served in place of a better model that was lost.
    await this.rebuild?.check(source, seed?.examples ?? 0, signal);
    // A stop that coincides with an interruption makes one more attempt, which needs the spec for its last checkpoint.
    const hasLearnedBefore = this.spec !== undefined && cluster.statuses.every(({ records }) => records > 0);
    if (signal.aborted && !hasLearnedBefore) return false;
    if (!seed) return true;
    await seedShards(cluster, seed);
    await cluster.connect();
    log.info('Seeded the model from a file', { file: config.model.from, examples: seed.examples });
    return true;
  }

  /**
   * Accepts the model set of a trainer that started later. Changing it back would drop the models which that one added.
   */
  private async follow(stored: Settings, signal: AbortSignal): Promise<ModelSpec | undefined> {
    const names = stored.lineup?.entrants.map(({ name }) => name).join(', ');
    this.context.log.info('Another trainer has changed the models, and this one follows', { models: names });
    return (await this.install(stored, undefined, signal)) ? specOf(stored) : undefined;
  }
}
