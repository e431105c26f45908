import { isDeepStrictEqual } from 'node:util';
import { FreshetError, failure, quote, usageError } from '../../base/errors.js';
import { adaptSpec } from '../../learning/inference/adapt.js';
import { describeColumns, inferSpec } from '../../learning/inference/infer.js';
import { checkLeaves, readLeaves } from '../../learning/inference/leaves.js';
import type { Model } from '../../learning/model.js';
import { readModel } from '../../learning/model-file.js';
import type { Inference } from '../../learning/model-type.js';
import { modelDefinitionOf } from '../../learning/model-type.js';
import { optimizerSettings } from '../../learning/optimizers/create.js';
import { type Cluster, specOf } from '../../parameter-server/client/cluster.js';
import { revisionOf } from '../../parameter-server/model-set.js';
import type { Settings } from '../../parameter-server/rpc/generated/shard.js';
import { describeLayout } from '../../records/formats/detect.js';
import { SAMPLE_BYTES, SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import { leafFeaturesOf } from '../../records/model-input.js';
import { Parser, type Records } from '../../records/parser.js';
import { isDelimitedFormat, type Layout, type ModelSpec } from '../../records/spec.js';
import type { Sample } from '../../records/stream/source.js';
import { sourceTraits } from '../connector.js';
import { loadModelSetPlanner, modelNames } from '../extension.js';
import type { RebuildWatch } from '../rebuild.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { Setting } from './setting.js';

/* How a trainer comes to its model's spec: from the shards, from a seed file, or from the first records. */

const COLUMNS_NAMED = 30;

export function settingsFor({ name, model, evaluation, memory, state }: PipelineConfig, spec: ModelSpec): Settings {
  return {
    model: name,
    spec: JSON.stringify(spec),
    loss: spec.loss,
    optimizer: optimizerSettings(model.optimizer, spec),
    windowExamples: evaluation.windowExamples,
    admitAfter: memory.admitAfter,
    sketchBytes: memory.sketchBytes,
    expireAfterSeconds: (memory.expireAfter ?? 0) / 1000,
    maxBytes: memory.max ?? 0,
    checkpointEveryMs: Math.ceil(state.every),
    checkpointsKept: state.keep,
    maxNames: model.names,
  };
}

/**
 * Offers samples to `judge` until one has a usable row, so that bad records at the start of a topic decide nothing.
 * It gives undefined if the signal comes first.
 */
async function firstUsable<Verdict extends Pick<Inference, 'usable' | 'firstRejected'> & { spec?: ModelSpec }>(
  { config, source, decoders, log, onUnusable, onRejected }: Setting,
  spec: ModelSpec | undefined,
  signal: AbortSignal,
  judge: (records: Records, sample: Sample) => Verdict,
): Promise<Verdict | undefined> {
  let lastReason = '';
  try {
    for await (const sample of source.samples(spec, signal)) {
      let reason: string;
      let problem: string;
      try {
        const records = sample.read();
        await decoders.prepare?.(records);
        records.layout = decoders.layoutOf(records);
        const verdict = judge(records, sample);
        // With its format given, a stream can be read on past any number of bad records. A file's are counted as it is read.
        const readsOn = sample.isLast && (source.isFinite || config.input.format !== 'auto');
        if (verdict.usable > 0 || readsOn) return verdict;
        const layout = describeLayout(records.layout);
        const message = verdict.firstRejected?.message ?? 'none has a label';
        const columns = verdict.spec?.columns.slice(0, COLUMNS_NAMED).map(({ name }) => quote(name)) ?? [];
        reason = `read as ${layout}, ${message}${columns.length > 0 ? `. They have the columns ${columns.join(', ')}` : ''}`;
        problem = `None of the first ${records.count} records, read as ${layout}, is an example: ${message}.`;
        if (sample.isLast) throw failure(`${problem} Set input.format to read on regardless.`);
      } catch (error) {
        if (sample.isLast || !(error instanceof FreshetError) || error.code !== 'usage') throw error;
        reason = error.message;
        problem = error.message;
      }
      if (sample.seen) onRejected?.({ rejected: sample.seen, records: sample.seen, reason });
      if (onUnusable) onUnusable(problem);
      else if (reason !== lastReason) log.warn(`${problem} Waiting for more records.`);
      lastReason = reason;
    }
    return undefined;
  } finally {
    onRejected?.(undefined);
  }
}

export async function infer(
  setting: Setting,
  signal: AbortSignal,
): Promise<(Inference & { records: Records }) | undefined> {
  const { config, source, decoders } = setting;
  const leaves = config.model.leaves ? await readLeaves(config.model.leaves) : undefined;
  const { paths: files, generatedFrom } = sourceTraits(config);
  const judge = (records: Records, isPartial: boolean, allClasses?: string[]) => {
    const inference = inferSpec(records, config, decoders, {
      isPartial,
      isOfFiles: files !== undefined,
      allClasses,
      leaves,
    });
    if (inference.refusal) throw usageError(inference.refusal);
    if (source.needsFeed) inference.spec.feed = records.layout;
    const isAll = !isPartial && records.count < SAMPLE_RECORDS && records.bytes.length < SAMPLE_BYTES / 2;
    return { ...inference, records, isAll };
  };
  let inference = await firstUsable(setting, undefined, signal, (records, { isPartial }) => judge(records, isPartial));
  if (!inference?.spec.classes || config.model.classes) return inference;
  if (files && source.isFinite && !source.isLive) {
    const classes = await (await import('./classes.js')).classesIn(files, inference.spec, config, decoders, signal);
    if (signal.aborted) return undefined;
    inference = judge(inference.records, false, classes);
  } else if (!generatedFrom && !(files?.length === 1 && inference.isAll)) {
    const seen = inference.spec.classes.slice(0, COLUMNS_NAMED).map(quote).join(', ');
    throw usageError(
      `Softmax on a stream needs model.classes, since a class that comes later could never be learned. The first records have ${seen}.`,
    );
  }
  const { length } = inference.spec.classes as string[];
  if (length < 2)
    throw usageError(`Softmax needs two classes or more, and the labels show ${length}. List them in model.classes.`);
  return inference;
}

/** A sample as an existing model reads it. */
export function sampleFor(
  setting: Setting,
  spec: ModelSpec,
  signal: AbortSignal,
): Promise<{ records: Records } | undefined> {
  return firstUsable(setting, spec, signal, (records) => {
    const parser = new Parser(spec, 'learn', setting.decoders);
    const { rejected } = parser.parse(records);
    return { records, usable: parser.encoder.rows.count, firstRejected: rejected[0] };
  });
}

/** Whether the layout remembered for a topic still agrees with what the settings say. */
function fitsSettings(feed: Layout | undefined, { config: { input }, decoders }: Setting): boolean {
  if (!feed || decoders.format) return feed !== undefined && feed.format === decoders.format;
  if (input.format === 'auto' ? ['avro', 'protobuf', 'module'].includes(feed.format) : input.format !== feed.format)
    return false;
  if (!isDelimitedFormat(feed.format)) return !input.columns;
  const delimiter = input.delimiter === 'tab' ? '\t' : input.delimiter;
  const agrees = (given: unknown, stored: unknown): boolean => given === undefined || String(given) === String(stored);
  return (
    agrees(input.columns, feed.columns) && agrees(delimiter, feed.delimiter) && agrees(input.decimal, feed.decimal)
  );
}

export function columnLines(spec: ModelSpec): string[] {
  const lines = [...describeColumns(spec), ...(spec.classes ? [['classes', spec.classes] as const] : [])].map(
    ([role, names]) => {
      const more = names.length > 40 ? ` and ${names.length - 40} more` : '';
      return `${role}: ${names
        .slice(0, 40)
        .map((name) => (/^[\w.()-]+$/.test(name) ? name : quote(name)))
        .join(', ')}${more}`;
    },
  );
  return spec.leaves ? [...lines, `leaves: ${leafFeaturesOf(spec.leaves).describe(spec.leaves)}`] : lines;
}

/** Whether two specs were inferred alike, so that a weight means the same under both. */
const readsAlike = (a: ModelSpec, b: ModelSpec): boolean =>
  (['encoding', 'loss', 'normalize', 'target', 'rowNorm', 'columns', 'classes', 'fields', 'leaves'] as const).every(
    (part) => isDeepStrictEqual(a[part], b[part]),
  );

export function checkName(stored: Settings, { name }: PipelineConfig): void {
  if (stored.model === name) return;
  throw usageError(
    `The state is of the pipeline ${quote(stored.model)}, and this one is ${quote(name)}. Set name to the former, or use other state.`,
  );
}

/** Brings a trainer and the shards to one spec, at its start and after each interruption. */
export class SpecNegotiator {
  private spec: ModelSpec | undefined;
  /** Of the lineup that its own settings last gave. */
  private revision = Infinity;

  constructor(
    private readonly setting: Setting,
    private readonly cluster: Cluster,
    private readonly rebuild?: RebuildWatch,
  ) {}

  /** Call it after `cluster.connect`. It gives undefined if the signal comes while it waits for the first records. */
  async reach(signal: AbortSignal): Promise<ModelSpec | undefined> {
    const { cluster, setting } = this;
    const { config, source, log } = setting;
    const isFirst = this.spec === undefined;
    const empty = cluster.shards.filter((_, index) => !cluster.statuses[index].settings).map(({ name }) => name);
    const hasLearned = cluster.statuses.some(({ records }) => records > 0);
    if (empty.length > 0 && (hasLearned || !isFirst)) {
      log.warn(
        `Shard ${empty.join(', ')} has no state, and its keys are learned again from the source. "freshet restore" would be quicker.`,
      );
    }
    if (revisionOf(cluster.settings) > this.revision) return this.follow(cluster.settings as Settings, signal);
    const seed =
      config.model.from && cluster.statuses.some(({ records }) => records === 0)
        ? await readModel(config.model.from)
        : undefined;
    const seeded = seed && adaptSpec(seed.spec, config, config.model.from as string, true);
    let stored = cluster.settings;
    if (!stored) {
      const inference = this.spec || seeded ? undefined : await infer(setting, signal);
      const proposal = this.spec ?? (seeded ? { ...seeded.spec, feed: undefined } : inference?.spec);
      if (!proposal) return undefined;
      for (const warning of [...(inference?.warnings ?? []), ...(seeded?.changes ?? [])]) log.warn(warning);
      stored = await cluster.propose(settingsFor(config, proposal));
    }
    checkName(stored, config);
    const hasLineup = stored.lineup || config.model.name || modelNames(config).length > 1;
    const entries = hasLineup ? await loadModelSetPlanner() : undefined;
    const own = specOf(entries?.mainEntry(config, stored) ?? stored);
    // A seed's weights mean nothing under other inferred columns. Where nothing is learned yet, its columns take over.
    const base = seeded && !hasLearned && !readsAlike(own, seeded.spec) ? { ...seeded.spec, feed: undefined } : own;
    const { spec, changes } = adaptSpec(base, config, 'the stored model', false);
    if (isFirst && config.model.leaves) await checkLeaves(spec, config.model.leaves, log);
    const fittingSeed = seed && readsAlike(spec, seed.spec) ? seed : undefined;
    if (seed && !fittingSeed) log.warn(`${config.model.from} is not what this state began from, and is not loaded`);
    // A seed answers callers at once, though what follows may wait long for the first records.
    const seedsEarly = fittingSeed !== undefined && !stored.lineup;
    if (seedsEarly && !(await this.install(settingsFor(config, spec), fittingSeed, signal))) return undefined;
    if (source.needsFeed && !fitsSettings(spec.feed, setting)) {
      spec.feed = this.spec?.feed ?? (await sampleFor(setting, spec, signal))?.records.layout;
      if (!spec.feed) return undefined;
    }
    const settings = settingsFor(config, spec);
    if (entries) {
      settings.lineup = await entries.plan(setting, cluster, stored, settings, signal);
      if (!settings.lineup) return undefined;
    }
    if (!(await this.install(settings, seedsEarly ? undefined : fittingSeed, signal))) return undefined;
    this.revision = revisionOf(cluster.settings);
    const startingBlocks = fittingSeed ? undefined : modelDefinitionOf(spec.type).keyed?.startingBlocks?.(spec);
    if (startingBlocks) await cluster.fill(startingBlocks, spec);
    if (isFirst)
      for (const line of [...changes.map((change) => `Changed: ${change}`), `Columns: ${columnLines(spec).join('; ')}`])
        log.info(line);
    this.spec = spec;
    return spec;
  }

  /** Gives the shards their settings and any seed. Returns false if the signal came first. */
  private async install(settings: Settings, seed: Model | undefined, signal: AbortSignal): Promise<boolean> {
    const { cluster } = this;
    const { config, source, log } = this.setting;
    await cluster.configure(settings);
    // This comes before the seed, which must not be served in place of a better model that was lost.
    await this.rebuild?.check(source, seed?.examples ?? 0, signal);
    // A stop that met an interruption makes one more attempt, and needs the spec for its last checkpoint.
    const isUnderWay = this.spec !== undefined && cluster.statuses.every(({ records }) => records > 0);
    if (signal.aborted && !isUnderWay) return false;
    if (!seed) return true;
    await cluster.seed(seed);
    await cluster.connect();
    log.info(`Seeded from ${config.model.from}, which has learned ${seed.examples} examples`);
    return true;
  }

  /** A trainer that started later has changed the models. To change them back would drop those that it has added. */
  private async follow(stored: Settings, signal: AbortSignal): Promise<ModelSpec | undefined> {
    const names = stored.lineup?.entrants.map(({ name }) => name).join(', ');
    this.setting.log.info(`Another trainer has changed the models, and this one follows: ${names}`);
    return (await this.install(stored, undefined, signal)) ? specOf(stored) : undefined;
  }
}
