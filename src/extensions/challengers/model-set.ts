import { isDeepStrictEqual } from 'node:util';
import { FreshetError, quote, usageError } from '../../base/errors.js';
import { listedAnew, suppliedOf } from '../../learning/inference/computed-columns.js';
import { declare, refusalOfNames, unmatchedNames } from '../../learning/inference/declarations.js';
import { externalLabelsOf, withReservedIgnored } from '../../learning/inference/external-labels.js';
import { fixedSettings } from '../../learning/inference/fixed-settings.js';
import { inferSpec } from '../../learning/inference/infer.js';
import { readLeaves, refusalOfLeaves } from '../../learning/inference/leaves.js';
import { lossSettingsOf } from '../../learning/losses.js';
import { REMOVED_KEPT_DAYS } from '../../parameter-server/checkpoints/removed-models.js';
import { type Cluster, specOf } from '../../parameter-server/client/cluster.js';
import { championOf, hasSameSettings, isSame, modelEntriesOf, revisionOf } from '../../parameter-server/model-set.js';
import type { ModelEntry, ModelSet, Settings } from '../../parameter-server/rpc/generated/shard.js';
import { slotLayoutOf } from '../../parameter-server/shard/validation.js';
import { refusalOfLabelReaders } from '../../records/expressions/label-inputs.js';
import { LEAF_ENCODING_VERSION } from '../../records/features/hash.js';
import type { Records } from '../../records/parser.js';
import type { Declarations, ModelSpec } from '../../records/spec.js';
import { mainName, modelNames } from '../../training/interfaces/extension.js';
import type { InferenceContext, ModelSetPlanner } from '../../training/negotiation/context.js';
import { withNewExpressions } from '../../training/negotiation/expressions.js';
import { sampleFor, typicalLabelsOf } from '../../training/negotiation/samples.js';
import { optimizerFor } from '../../training/settings/optimizer-choice.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { type ChallengerConfig, configOf } from './settings.js';

/*
 * Plans the model set that the shards should hold, from the pipeline's settings and the stored set. In the protocol and
 * in checkpoints a model set is `lineup`, its entries are `entrants`, and the champion's state is `reign`.
 */

/**
 * Returns the stored entry that `input` and `model` describe. A first entry whose name is not in the settings is being
 * renamed.
 */
function mainEntry(config: PipelineConfig, stored: Settings): ModelEntry {
  const entries = modelEntriesOf(stored);
  const named = entries.find(({ name }) => name === mainName(config));
  if (named || !stored.lineup || !modelNames(config).includes(entries[0].name)) return named ?? entries[0];
  throw usageError(
    `model.name: the shards hold no model ${quote(mainName(config))}. Add a new model under challengers first; it can become the pipeline’s own later.`,
  );
}

/** Returns the pipeline's column declarations, overridden by any lists that the challenger sets. */
function declaredFor(main: ModelSpec, config: PipelineConfig, challenger: ChallengerConfig): Declarations {
  // The pipeline's derived columns may come from its seed.
  const { input } = configOf({ ...config, input: { ...config.input, derive: main.declared.derive } }, challenger);
  const declared = declare(input, main.layout, main.declared.label);
  const lists = Object.keys(challenger.input) as (keyof ChallengerConfig['input'])[];
  const chosen = { ...main.declared, ...Object.fromEntries(lists.map((list) => [list, declared[list]])) };
  return withReservedIgnored({ ...main, declared: chosen }, configOf(config, challenger));
}

/** Keeps the columns that were inferred for the pipeline, so that models with the same features can share one parse. */
async function newSpec(
  context: InferenceContext,
  main: ModelSpec,
  challenger: ChallengerConfig,
  sample: Records,
  signal: AbortSignal,
): Promise<ModelSpec> {
  const { config, decoders, log } = context;
  const { layout, columns, loss, classes } = main;
  const declared = declaredFor(main, config, challenger);
  const single = configOf(config, challenger);
  const model = { normalize: main.normalize, bias: main.bias, ...single.model, ...lossSettingsOf(loss), classes };
  const leaves = model.leaves ? await readLeaves(model.leaves) : undefined;
  const input = { ...single.input, ...declared };
  const scalesAlike = model.normalize === main.normalize && model.bias === main.bias;
  // The sample of a join has only placeholders for its sums.
  const needsSums = !scalesAlike && externalLabelsOf(config)?.areAmounts;
  const typicalLabels = needsSums ? await typicalLabelsOf(context, signal) : undefined;
  const { spec } = inferSpec(sample, { ...single, input, model }, decoders, {
    allClasses: classes,
    leaves,
    typicalLabels,
  });
  const names = spec.columns.map(({ name }) => name);
  const refusal = refusalOfNames(declared, names, { accepted: main.declared }) ?? refusalOfLeaves(spec);
  if (refusal) throw usageError(refusal);
  const known = unmatchedNames(main.declared, names);
  for (const warning of unmatchedNames(declared, names)) if (!known.includes(warning)) log.warn(warning);
  // The columns were inferred under the pipeline's encoding, and a warm start copies weights that depend on it.
  const encoding = leaves ? Math.max(main.encoding, LEAF_ENCODING_VERSION) : main.encoding;
  return {
    ...spec,
    encoding,
    layout,
    columns,
    decoding: main.decoding,
    target: scalesAlike ? main.target : spec.target,
  };
}

function keptSpec({ config }: InferenceContext, stored: ModelSpec, challenger: ChallengerConfig): ModelSpec {
  const fixed = fixedSettings(stored, configOf(config, challenger));
  fixed.push(['model.leaves', stored.leaves !== undefined, challenger.model.leaves !== undefined || !!stored.leaves]);
  for (const [name, storedValue, configuredValue] of fixed) {
    if (isDeepStrictEqual(storedValue, configuredValue)) continue;
    throw usageError(
      `${name} is ${JSON.stringify(configuredValue)}, but it was learned with ${JSON.stringify(storedValue) ?? 'none'}. Set it back, or give the challenger a new name, under which it starts from scratch.`,
    );
  }
  return { ...stored, bias: challenger.model.bias ?? stored.bias };
}

/** Applies the current settings to a challenger's spec. Returns undefined if the signal aborts a wait for records. */
function fitToSettings(
  context: InferenceContext,
  main: ModelSpec,
  base: ModelSpec,
  isNew: boolean,
  challenger: ChallengerConfig,
  signal: AbortSignal,
): Promise<ModelSpec | undefined> {
  const config = configOf(context.config, challenger);
  const declared = declaredFor(main, context.config, challenger);
  const spec = { ...base, declared, supplied: suppliedOf(config), limits: main.limits, feed: main.feed };
  const leak = refusalOfLabelReaders(spec);
  if (leak) throw usageError(leak);
  const listed = { ...spec, columns: listedAnew(spec, main.columns) };
  return withNewExpressions({ ...context, config }, isNew ? main : base, listed, signal);
}

/** A removed challenger that is listed again with another type or rank starts from scratch. */
function canRestore(context: InferenceContext, removed: ModelEntry, challenger: ChallengerConfig): boolean {
  try {
    keptSpec(context, specOf(removed), challenger);
    return true;
  } catch (error) {
    if (error instanceof FreshetError) return false;
    throw error;
  }
}

/** A warm start copies weights unchanged, so both models must have the same slot layout and scaling. */
function checkWarmStart(entry: ModelEntry, champion: ModelEntry): void {
  const meaningOf = (one: ModelEntry): unknown => {
    const { type, normalize, target, fields } = specOf(one);
    return [slotLayoutOf(one), type, normalize, target, fields];
  };
  if (isSame(meaningOf(entry), meaningOf(champion))) return;
  throw usageError(
    `warmStart: the champion ${quote(champion.name)} is of another type, rank or scaling. Drop warmStart, or match it.`,
  );
}

async function withChallengerInErrors<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof FreshetError) || error.code !== 'usage') throw error;
    throw usageError(`challengers.${name}: ${error.message}`, error);
  }
}

/**
 * `settings` are those of the pipeline's own model. Returns the stored model set if nothing differs, and undefined if
 * the signal aborts while a new challenger waits for its first records.
 */
async function planModelSet(
  context: InferenceContext,
  shards: Pick<Cluster, 'championState' | 'generation' | 'isPersistent' | 'removedModels'>,
  stored: Settings,
  settings: Settings,
  signal: AbortSignal,
): Promise<ModelSet | undefined> {
  const { config, log } = context;
  const { generation } = shards;
  const main = specOf(settings);
  const storedEntries = modelEntriesOf(stored);
  const champion = championOf(stored, shards.championState);
  const { spec, optimizer } = settings;
  const entries: ModelEntry[] = [
    { ...mainEntry(config, stored), name: mainName(config), type: main.type, spec, optimizer },
  ];
  const others = storedEntries.filter(({ id }) => id !== entries[0].id);
  const removedEntries = others.filter(({ name }) => !Object.hasOwn(config.challengers, name));
  if (removedEntries.includes(champion))
    throw usageError(
      `${quote(champion.name)} is the champion, and the settings no longer name it. List it under challengers, make it the pipeline's own with model.name, or promote another first.`,
    );
  let nextId = stored.lineup?.nextId ?? 1;
  let sample: Records | undefined;
  for (const [name, challenger] of Object.entries(config.challengers)) {
    let kept = others.find((entry) => entry.name === name);
    if (!kept && stored.lineup) {
      const removed = (await shards.removedModels()).find((entry) => entry.name === name);
      if (removed && canRestore(context, removed, challenger)) kept = { ...removed, copyOf: undefined, returned: true };
    }
    if (!kept) sample ??= (await sampleFor(context, main, signal))?.records;
    if (!kept && !sample) return undefined;
    await withChallengerInErrors(name, async () => {
      const base = kept
        ? keptSpec(context, specOf(kept), challenger)
        : await newSpec(context, main, challenger, sample as Records, signal);
      const fitted = await fitToSettings(context, main, base, !kept, challenger, signal);
      if (!fitted || signal.aborted) return;
      const optimizerAfter = (earlier: ModelEntry | undefined): ModelEntry['optimizer'] =>
        optimizerFor(configOf(config, challenger), fitted, earlier?.optimizer);
      const entry: ModelEntry = {
        ...(kept ?? {
          id: nextId++,
          name,
          generation,
          before: [],
          copyOf: challenger.warmStart ? champion.id : undefined,
        }),
        type: fitted.type,
        spec: JSON.stringify(fitted),
        optimizer: optimizerAfter(kept),
      };
      // If only the name differs, as after a typo, the challenger keeps its weights.
      const isRenamed = (old: ModelEntry): boolean =>
        hasSameSettings(old, { ...entry, optimizer: optimizerAfter(old) });
      const renamed = kept ? undefined : removedEntries.find(isRenamed);
      if (renamed) {
        removedEntries.splice(removedEntries.indexOf(renamed), 1);
        log.info('Challenger renamed', { from: renamed.name, to: name });
      } else if (!kept && challenger.warmStart) checkWarmStart(entry, champion);
      entries.push(renamed ? { ...renamed, name } : entry);
    });
  }
  // A challenger is left out only if its wait for records was aborted.
  if (entries.length <= Object.keys(config.challengers).length) return undefined;
  const { confidence, warmUp } = config.promotion;
  const addedEntries = entries.filter(({ id }) => !storedEntries.some((other) => other.id === id));
  const joining = [
    ...(stored.lineup?.joining ?? []),
    ...addedEntries.flatMap(({ id, copyOf }) => (copyOf === undefined ? id : [])),
  ];
  const modelSet: ModelSet = { revision: revisionOf(stored), entrants: entries, nextId, joining, confidence, warmUp };
  if (isSame(modelSet, stored.lineup)) return stored.lineup;
  for (const { name } of removedEntries) {
    if (!shards.isPersistent) log.warn('Model removed, and its weights dropped', { model: name });
    else
      log.warn('Model removed. Its weights are kept, in case it is listed again', {
        model: name,
        days: REMOVED_KEPT_DAYS,
      });
  }
  for (const { name, copyOf, returned } of addedEntries) {
    if (returned) log.info('Challenger restored with its earlier weights', { model: name });
    else log.info('Challenger added', { model: name, copyOf: copyOf === undefined ? undefined : champion.name });
  }
  return { ...modelSet, revision: modelSet.revision + 1 };
}

export const planner: ModelSetPlanner = { mainEntry, plan: planModelSet };
