import { statSync } from 'node:fs';
import { usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { printable } from '../../base/printable.js';
import type { Flags } from '../../base/process.js';
import { print, printLines } from '../../base/process.js';
import { writeAtomically } from '../../base/storage/files.js';
import { checkOutput } from '../../base/storage/outputs.js';
import type { Model } from '../../learning/model.js';
import { isModelFile, readModel, writeModel } from '../../learning/model-file.js';
import { describeLayout } from '../../records/formats/detect.js';
import { shortFloat } from '../../records/formats/json-text.js';
import { Coverage, offsetOf } from '../../records/stream/ranges.js';
import { formatCount } from '../../training/monitoring/progress.js';
import { featureOf, largestBiases, matricesOf } from './describe-factors.js';
import type { FactorMatrix, Factors } from './factors.js';
import { idText } from './id-table.js';
import { type RatingsCheckpoint, readRatings } from './stream/checkpoint.js';

/* Implements `freshet inspect` and `freshet export` for a ratings model. */

type RatingsModel = Model & { factors: Factors } & Partial<Pick<RatingsCheckpoint, 'partitions' | 'read'>>;

const LINES_AT_ONCE = 1000;

/** Returns the ratings model in a model file or a stream's state folder, or undefined if the paths are neither. */
export async function findRatings(paths: string[], log: Log): Promise<RatingsModel | undefined> {
  if (paths.length !== 1) return undefined;
  const [path] = paths;
  const isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory();
  let found: Omit<Model, 'blocks'> | undefined;
  if (isFolder) found = await readRatings(path, log);
  else if (await isModelFile(path)) found = await readModel(path);
  return found?.factors && { ...found, blocks: [], factors: found.factors };
}

function* inParts({ ends }: FactorMatrix, lineOf: (index: number) => string): Iterable<string> {
  for (let first = 0; first < ends.length; first += LINES_AT_ONCE)
    yield Array.from(ends.subarray(first, first + LINES_AT_ONCE), (_, at) => lineOf(first + at)).join('');
}

const rowOf = ({ rows }: FactorMatrix, index: number, rank: number): number[] =>
  Array.from(rows.subarray(index * (rank + 1), (index + 1) * (rank + 1)), shortFloat);

async function printWeights({ spec, factors }: RatingsModel, withFactors: boolean): Promise<void> {
  const { rank } = factors;
  for (const [column, matrix] of matricesOf(spec, factors)) {
    const lineOf = (index: number): string => {
      const { key, weight, count, name } = featureOf(column, matrix, index, rank);
      const vector = withFactors ? `\t${rowOf(matrix, index, rank).join(' ')}` : '';
      return `${key}\t${weight}\t${count}\t${printable(name)}${vector}\n`;
    };
    for (const part of inParts(matrix, lineOf)) await print(part);
  }
}

export async function inspectRatings(model: RatingsModel, flags: Flags): Promise<void> {
  if (flags.weights || flags.vectors) return printWeights(model, flags.vectors === true);
  const { name, examples, spec, factors, partitions = [] } = model;
  const { rank, mean, lowest, highest } = factors;
  const users = factors.users.ends.length;
  const items = factors.items.ends.length;
  const ratings = factors.rated.items.length;
  const strongest = largestBiases(spec, factors, Number(flags.top));
  const read = new Coverage(model.read);
  const positions = partitions.map(({ name: partition }) => [partition, offsetOf(read.of(partition).watermark)]);
  if (flags.json) {
    const facts = {
      name,
      type: spec.type,
      loss: spec.loss,
      rank,
      examples,
      users,
      items,
      ratings,
      mean,
      lowest,
      highest,
    };
    const more = { declared: spec.declared, strongest, positions: model.read && Object.fromEntries(positions) };
    return print(`${JSON.stringify({ ...facts, ...more })}\n`);
  }
  const short = (value: number): number => Number(value.toPrecision(4));
  const signed = (value: number): string => (value > 0 ? `+${short(value)}` : String(short(value)));
  const line = (bias: string, count: string, id = ''): string => `  ${bias.padStart(10)} ${count.padStart(13)}  ${id}`;
  const lines = [
    `Pipeline ${name}: a nomad model of rank ${rank}, learned from ${describeLayout(spec.layout)}`,
    `${formatCount(ratings)} ratings of ${formatCount(items)} items by ${formatCount(users)} users, from ${short(lowest)} to ${short(highest)} with a mean of ${short(mean)}`,
    `  user: ${spec.declared.categorical[0]}; item: ${spec.declared.categorical[1]}; rating: ${spec.declared.label}`,
    ...positions.slice(0, 20).map(([partition, offset]) => `  ${partition}: read up to offset ${offset}`),
    ...(strongest.length > 0 ? ['Largest biases:', line('bias', 'ratings', 'name')] : []),
    ...strongest.map(({ effect, count = 0, name: id }) => line(signed(effect), formatCount(count), id)),
  ];
  await printLines(lines.map(printable));
}

async function* tableOf({ rank, mean, users, items, rated }: Factors): AsyncIterable<Uint8Array> {
  const names = Array.from({ length: rank }, (_, factor) => `f${factor + 1}`);
  yield Buffer.from(`kind,id,ratings,bias,${names}\nglobal,,${rated.items.length},${mean}${',0'.repeat(rank)}\n`);
  for (const [kind, matrix] of Object.entries({ user: users, item: items })) {
    const lineOf = (index: number): string =>
      `${kind},"${idText(matrix, index).replaceAll('"', '""')}",${matrix.counts[index]},${rowOf(matrix, index, rank)}\n`;
    for (const part of inParts(matrix, lineOf)) yield Buffer.from(part);
  }
}

/** Returns false if the sources are not a ratings model and `--factors` was not given. */
export async function exportRatings(sources: string[], out: string, flags: Flags, log: Log): Promise<boolean> {
  const model = await findRatings(sources, log);
  if (!model && flags.factors)
    throw usageError(
      '--factors takes one nomad model file, or the state folder of its stream. For fm, use "inspect --vectors".',
    );
  if (!model) return false;
  await checkOutput('--out', out, sources);
  const { name, examples, spec, factors } = model;
  if (flags.factors) await writeAtomically(out, tableOf(factors));
  else await writeModel(out, { name, examples, spec, factors, blocks: [] });
  const [users, items] = [factors.users, factors.items].map(({ ends }) => formatCount(ends.length));
  await printLines([`Wrote ${out}: ${users} users and ${items} items`]);
  return true;
}
