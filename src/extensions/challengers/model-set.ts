import { isDeepStrictEqual } from 'node:util';
import { FreshetError, quote, usageError } from '../../base/errors.js';
import { declare, refusalOfNames, unmatchedNames } from '../../learning/inference/declarations.js';
import { withReservedIgnored } from '../../learning/inference/external-labels.js';
import { fixedSettings } from '../../learning/inference/fixed-settings.js';
import { inferSpec } from '../../learning/inference/infer.js';
import { readLeaves, refusalOfLeaves } from '../../learning/inference/leaves.js';
import { optimizerSettings } from '../../learning/optimizers/create.js';
import { REMOVED_KEPT_DAYS } from '../../parameter-server/checkpoints/removed-models.js';
import { type Cluster, specOf } from '../../parameter-server/client/cluster.js';
import { championOf, isSame, learnsAlike, modelEntriesOf, revisionOf } from '../../parameter-server/model-set.js';
import type { ModelEntry, ModelSet, Settings } from '../../parameter-server/rpc/generated/shard.js';
import { slotLayoutOf } from '../../parameter-server/shard/validation.js';
import type { Records } from '../../records/parser.js';
import type { Declarations, ModelSpec } from '../../records/spec.js';
import { mainName, modelNames } from '../../training/extension.js';
import type { ModelSetPlanner, Setting } from '../../training/negotiation/setting.js';
import { sampleFor } from '../../training/negotiation/spec-negotiator.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { alone, type ChallengerConfig } from './settings.js';

/* From the models that a pipeline's settings name, and those that its shards hold, to the lineup that they are to hold. */

/** The stored model that `input` and `model` describe. One whose name the settings no longer have is being renamed. */
export function mainEntrant(config: PipelineConfig, stored: Settings): ModelEntry {
  const entrants = modelEntriesOf(stored);
  const named = entrants.find(({ name }) => name === mainName(config));
  if (named || !stored.lineup || !modelNames(config).includes(entrants[0].name)) return named ?? entrants[0];
  throw usageError(
    `model.name: the shards hold no model ${quote(mainName(config))}. A new model joins under challengers, and can move here later.`,
  );
}

/** The pipeline's choices about columns, but for the lists that a challenger gives. */
function declaredFor(main: ModelSpec, config: PipelineConfig, own: ChallengerConfig): Declarations {
  const declared = declare(alone(config, own).input, main.layout, main.declared.label);
  const lists = Object.keys(own.input) as (keyof ChallengerConfig['input'])[];
  const chosen = { ...main.declared, ...Object.fromEntries(lists.map((list) => [list, declared[list]])) };
  return withReservedIgnored({ ...main, declared: chosen }, alone(config, own));
}

/** It keeps the columns that were inferred for the pipeline, so that the same features can share a parse. */
async function newSpec(setting: Setting, main: ModelSpec, own: ChallengerConfig, sample: Records): Promise<ModelSpec> {
  const { config, decoders, log } = setting;
  const { layout, columns, loss, classes } = main;
  const declared = declaredFor(main, config, own);
  const single = alone(config, own);
  const model = { normalize: main.normalize, bias: main.bias, ...single.model, loss, classes };
  const leaves = model.leaves ? await readLeaves(model.leaves) : undefined;
  const input = { ...single.input, ...declared };
  const { spec } = inferSpec(sample, { ...single, input, model }, decoders, { allClasses: classes, leaves });
  const names = spec.columns.map(({ name }) => name);
  const refusal = refusalOfNames(declared, names, { accepted: main.declared }) ?? refusalOfLeaves(spec);
  if (refusal) throw usageError(refusal);
  const known = unmatchedNames(main.declared, names);
  for (const warning of unmatchedNames(declared, names)) if (!known.includes(warning)) log.warn(warning);
  const scalesAlike = spec.normalize === main.normalize && spec.bias === main.bias;
  return { ...spec, layout, columns, decoding: main.decoding, target: scalesAlike ? main.target : spec.target };
}

function keptSpec({ config }: Setting, stored: ModelSpec, own: ChallengerConfig): ModelSpec {
  const fixed = fixedSettings(stored, alone(config, own));
  fixed.push(['model.leaves', stored.leaves !== undefined, own.model.leaves !== undefined || !!stored.leaves]);
  for (const [name, was, is] of fixed) {
    if (isDeepStrictEqual(was, is)) continue;
    throw usageError(
      `${name} is ${JSON.stringify(is)}, but it was learned with ${JSON.stringify(was) ?? 'none'}. Set it back, or give the challenger a new name, under which it starts anew.`,
    );
  }
  return { ...stored, bias: own.model.bias ?? stored.bias };
}

/** One that is listed again with another type or rank starts anew. */
function canReturn(setting: Setting, removed: ModelEntry, own: ChallengerConfig): boolean {
  try {
    keptSpec(setting, specOf(removed), own);
    return true;
  } catch (error) {
    if (error instanceof FreshetError) return false;
    throw error;
  }
}

/** A warm start copies slots and scaled weights as they are. */
function checkCopy(entrant: ModelEntry, champion: ModelEntry): void {
  const meaningOf = (one: ModelEntry): unknown => {
    const { type, normalize, target, fields } = specOf(one);
    return [slotLayoutOf(one), type, normalize, target, fields];
  };
  if (isSame(meaningOf(entrant), meaningOf(champion))) return;
  throw usageError(
    `warmStart: the champion ${quote(champion.name)} is of another type, rank or scaling. Drop warmStart, or match it.`,
  );
}

async function withinChallenger<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof FreshetError) || error.code !== 'usage') throw error;
    throw usageError(`challengers.${name}: ${error.message}`, error);
  }
}

/**
 * `settings` are those of the pipeline's own model. It gives the stored lineup where nothing differs, and undefined if
 * the signal comes while a new challenger waits for its first records.
 */
export async function lineupFor(
  setting: Setting,
  shards: Pick<Cluster, 'reign' | 'generation' | 'isPersistent' | 'removedModels'>,
  stored: Settings,
  settings: Settings,
  signal: AbortSignal,
): Promise<ModelSet | undefined> {
  const { config, log } = setting;
  const { reign, generation } = shards;
  const main = specOf(settings);
  const held = modelEntriesOf(stored);
  const champion = championOf(stored, reign);
  const { spec, optimizer } = settings;
  const entrants: ModelEntry[] = [
    { ...mainEntrant(config, stored), name: mainName(config), type: main.type, spec, optimizer },
  ];
  const others = held.filter(({ id }) => id !== entrants[0].id);
  const leavers = others.filter(({ name }) => !Object.hasOwn(config.challengers, name));
  if (leavers.includes(champion))
    throw usageError(
      `${quote(champion.name)} is the champion, and the settings no longer name it. List it under challengers, make it the pipeline's own with model.name, or promote another first.`,
    );
  let nextId = stored.lineup?.nextId ?? 1;
  let sample: Records | undefined;
  for (const [name, own] of Object.entries(config.challengers)) {
    let kept = others.find((entrant) => entrant.name === name);
    if (!kept && stored.lineup) {
      const removed = (await shards.removedModels()).find((entrant) => entrant.name === name);
      if (removed && canReturn(setting, removed, own)) kept = { ...removed, copyOf: undefined, returned: true };
    }
    if (!kept) sample ??= (await sampleFor(setting, main, signal))?.records;
    if (!kept && !sample) return undefined;
    await withinChallenger(name, async () => {
      const base = kept ? keptSpec(setting, specOf(kept), own) : await newSpec(setting, main, own, sample as Records);
      const fitted = { ...base, declared: declaredFor(main, config, own), limits: main.limits, feed: main.feed };
      const entrant: ModelEntry = {
        ...(kept ?? { id: nextId++, name, generation, before: [], copyOf: own.warmStart ? champion.id : undefined }),
        type: fitted.type,
        spec: JSON.stringify(fitted),
        optimizer: optimizerSettings(own.model.optimizer, fitted),
      };
      // Where only the name differs, as after a slip of the keyboard, no weights are dropped.
      const renamed = kept ? undefined : leavers.find((leaver) => learnsAlike(leaver, entrant));
      if (renamed) {
        leavers.splice(leavers.indexOf(renamed), 1);
        log.info(`The challenger ${renamed.name} is now named ${name}`);
      } else if (!kept && own.warmStart) checkCopy(entrant, champion);
      entrants.push(renamed ? { ...renamed, name } : entrant);
    });
  }
  const { confidence, warmUp } = config.promotion;
  const joiners = entrants.filter(({ id }) => !held.some((other) => other.id === id));
  const joining = [
    ...(stored.lineup?.joining ?? []),
    ...joiners.flatMap(({ id, copyOf }) => (copyOf === undefined ? id : [])),
  ];
  const lineup: ModelSet = { revision: revisionOf(stored), entrants, nextId, joining, confidence, warmUp };
  if (isSame(lineup, stored.lineup)) return stored.lineup;
  const fate = shards.isPersistent
    ? `are kept for ${REMOVED_KEPT_DAYS} days, in case it is listed again`
    : 'are dropped';
  for (const { name } of leavers) log.warn(`The model ${name} leaves, and its weights ${fate}`);
  for (const { name, copyOf, returned } of joiners) {
    if (returned) log.info(`The challenger ${name} is back, with the weights that it had`);
    else log.info(`The challenger ${name} joins${copyOf === undefined ? '' : `, as a copy of ${champion.name}`}`);
  }
  return { ...lineup, revision: lineup.revision + 1 };
}

export const planner: ModelSetPlanner = { mainEntry: mainEntrant, plan: lineupFor };
