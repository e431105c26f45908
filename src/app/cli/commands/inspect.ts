import { quote, usageError } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import { printable } from '../../../base/printable.js';
import type { Flags } from '../../../base/process.js';
import { print } from '../../../base/process.js';
import { isFolder } from '../../../base/storage/files.js';
import { floatsOf } from '../../../base/vectors.js';
import { PINNED_SCALE } from '../../../learning/key-layout.js';
import { lossSettingsOf } from '../../../learning/losses.js';
import type { Model, StrongFeature } from '../../../learning/model.js';
import { countKeys, entryWeights, entryWords, KeyEntry, readModel } from '../../../learning/model-file.js';
import { isShareKey } from '../../../learning/share-keys.js';
import { inUserUnits, isBias, namesOf, strongestOf } from '../../../learning/strongest.js';
import { modelOf, readStates } from '../../../parameter-server/checkpoints/saved.js';
import { standingsIn } from '../../../parameter-server/model-set.js';
import type { RestoredState } from '../../../parameter-server/shard/state.js';
import { modelSetStatusOf } from '../../../parameter-server/shard/status.js';
import { formatKey } from '../../../records/features/hash.js';
import { describeLayout } from '../../../records/formats/detect.js';
import { shortFloat } from '../../../records/formats/json-text.js';
import type { ModelSpec } from '../../../records/spec.js';
import { Coverage, END_OF_PARTITION, offsetOf } from '../../../records/stream/ranges.js';
import { loadAllModelTools, modelTypeOf } from '../../../training/interfaces/model-type.js';
import { formatCount } from '../../../training/monitoring/progress.js';
import { standingsTable, summarizeModels } from '../../../training/monitoring/standings.js';
import { columnLines } from '../../../training/negotiation/column-lines.js';
import { fittedFileOf } from '../../../training/solvers/fitted-file.js';
import { indented, printReport } from '../output.js';

const PARTITIONS_SHOWN = 20;

/** Prints the weights in the units of the user's values and labels. Their order depends only on the keys. */
async function printWeights(model: Model, printsVectors: boolean): Promise<void> {
  const { blocks, spec } = model;
  const nameOf = await namesOf(model);
  const words = entryWords(spec);
  const places = entryWeights(spec);
  for await (const block of blocks) {
    const numbers = floatsOf(block);
    const lines: string[] = [];
    for (let at = 0; at < block.length; at += words) {
      const high = block[at + KeyEntry.high];
      const low = block[at + KeyEntry.low];
      const scale = numbers[at + KeyEntry.scale] === PINNED_SCALE ? 1 : numbers[at + KeyEntry.scale];
      const { weight } = inUserUnits(spec, numbers[at + KeyEntry.weight], scale);
      const shown = shortFloat(Math.fround(weight + (isBias(high, low) ? spec.target.center : 0)));
      const name = printable(nameOf(high, low) ?? (isShareKey(high, low) ? '(early share)' : ''));
      const cells = [formatKey(high, low), shown, block[at + KeyEntry.count] >>> 0, name];
      if (printsVectors)
        cells.push(Array.from(places, (place) => shortFloat(Math.fround(numbers[at + place] / scale))).join(' '));
      lines.push(`${cells.join('\t')}\n`);
    }
    await print(lines.sort().join(''));
  }
}

const describeType = (spec: ModelSpec): string => modelTypeOf(spec.type).describe?.(spec) ?? `a ${spec.type} model`;

function strongestLines(features: StrongFeature[]): string[] {
  if (features.length === 0) return [];
  const line = (effect: string, count: string, name: string): string =>
    `  ${effect.padStart(10)} ${count.padStart(13)}  ${name}`;
  const rows = features.map(({ effect, count = 0, name, key, class: favoured }) => {
    const sign = effect > 0 ? '+' : '';
    const suffix = favoured === undefined ? '' : `  (class ${favoured})`;
    return line(sign + Number(effect.toPrecision(4)), formatCount(count), (name ?? `(key ${key})`) + suffix);
  });
  return ['Strongest features:', line('effect', 'examples', 'name'), ...rows];
}

/** Returns the facts about one shard's checkpoint, as --json prints them. */
function describeShard({ header, state }: RestoredState) {
  const { index, count, generation, examples, time, alignment } = header;
  const applied = new Coverage(header.applied);
  const positionOf = (name: string): number | 'end' =>
    applied.of(name).watermark >= END_OF_PARTITION ? 'end' : offsetOf(applied.of(name).watermark);
  return {
    index,
    count,
    generation,
    examples,
    keys: state.keys.table.size,
    time: new Date(time).toISOString(),
    aligned: alignment !== undefined,
    positions: Object.fromEntries(header.partitions.map(({ name }) => [name, positionOf(name)])),
  };
}

function shardLines(shard: ReturnType<typeof describeShard>): string[] {
  const { index, count, keys, examples, time, aligned, positions } = shard;
  const saved = aligned ? `saved ${time}, aligned` : `saved ${time}`;
  const partitions = Object.entries(positions).map(([partition, offset]) =>
    offset === 'end' ? `${partition}: learned up to its end` : `${partition}: learned up to offset ${offset}`,
  );
  return [
    `Shard ${index} of ${count}: ${formatCount(keys)} keys, ${formatCount(examples)} examples, ${saved}`,
    ...indented(partitions.slice(0, PARTITIONS_SHOWN)),
  ];
}

export default async function inspect([paths]: [string[]], flags: Flags, log: Log): Promise<void> {
  for (const tools of await loadAllModelTools()) {
    const found = await tools.find?.(paths, log);
    if (found) return tools.inspect(found, flags);
  }
  const fitted = fittedFileOf(paths);
  const isState = !fitted && (await isFolder(paths[0]));
  if (!isState && paths.length > 1) throw usageError('Give one model file, or the state folders of one model.');
  const states = isState ? await readStates(paths, log, false) : [];
  const model = isState ? modelOf(states, flags.model as string | undefined) : await readModel(fitted ?? paths[0]);
  if (flags.model !== undefined && flags.model !== model.name)
    throw usageError(`${paths[0]} holds only the model ${quote(model.name)}. Drop --model, or give the state folders.`);
  if (isState && states.length !== states[0].header.count)
    log.warn(`These are ${states.length} of ${states[0].header.count} shards, and so not the whole model`);
  const tools = await modelTypeOf(model.spec.type).loadTools?.();
  if (tools) return tools.inspect(model, flags);
  if (flags.weights || flags.vectors) return printWeights(model, flags.vectors === true);
  const { name, examples, spec } = model;
  const { keys, nonzero } = await countKeys(model);
  const strongest = await strongestOf(model, Number(flags.top));
  const shards = states.map(describeShard);
  const standings = standingsIn(states.map(({ state }) => ({ modelSet: modelSetStatusOf(state) })));
  const models = standings.length > 1 ? summarizeModels(standings) : undefined;
  if (flags.json) {
    const { type, loss, rank, classes, module, columns, declared } = spec;
    const facts = {
      name,
      type,
      ...lossSettingsOf(loss),
      rank,
      classes,
      module,
      examples,
      keys,
      nonzero,
      columns,
      declared,
    };
    const report = { ...facts, strongest, models, shards: isState ? shards : undefined };
    return print(`${JSON.stringify(report)}\n`);
  }
  const noun = models ? 'Model' : 'Pipeline';
  const crosses = spec.declared.crosses.map((cross) => `cross: ${cross.join(' × ')}`);
  await printReport(
    `${noun} ${name}: ${describeType(spec)} with ${spec.loss} loss, first learned from ${describeLayout(spec.layout)}`,
    `${formatCount(examples)} examples, ${formatCount(keys)} keys, ${formatCount(nonzero)} not zero`,
    indented([...columnLines(spec), ...crosses]),
    models ? standingsTable(models) : [],
    shards.flatMap(shardLines),
    strongestLines(strongest),
  );
}
