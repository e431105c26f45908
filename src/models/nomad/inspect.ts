import { statSync } from 'node:fs';
import { writeAtomically } from '../../base/container.js';
import { usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { printable } from '../../base/printable.js';
import type { Flags } from '../../base/process.js';
import { checkOutput, print, printLines } from '../../base/process.js';
import type { Model } from '../../learning/model.js';
import { isModelFile, readModel, writeModel } from '../../learning/model-file.js';
import { describeLayout } from '../../records/formats/detect.js';
import { shortFloat } from '../../records/formats/json-text.js';
import { Coverage, offsetOf } from '../../records/stream/ranges.js';
import { formatCount } from '../../training/monitoring/progress.js';
import { featureOf, largestBiases, sidesOf } from './describe-factors.js';
import type { Factors, Side } from './factors.js';
import { idText } from './id-table.js';
import { type RatingsCheckpoint, readRatings } from './stream/checkpoint.js';

/* `inspect` and `export` for a ratings model. */

export type RatingsModel = Model & { factors: Factors } & Partial<Pick<RatingsCheckpoint, 'partitions' | 'read'>>;

const LINES_AT_ONCE = 1000;

/** The ratings model in a model file or a stream's state folder, if that is what these paths are. */
export async function findRatings(paths: string[], log: Log): Promise<RatingsModel | undefined> {
  if (paths.length !== 1) return undefined;
  const [path] = paths;
  const isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory();
  const found = isFolder ? await readRatings(path, log) : (await isModelFile(path)) ? await readModel(path) : undefined;
  return found?.factors && { ...found, blocks: [], factors: found.factors };
}

function* inParts({ ends }: Side, lineOf: (index: number) => string): Iterable<string> {
  for (let first = 0; first < ends.length; first += LINES_AT_ONCE)
    yield Array.from(ends.subarray(first, first + LINES_AT_ONCE), (_, at) => lineOf(first + at)).join('');
}

const rowOf = ({ rows }: Side, index: number, rank: number): number[] =>
  Array.from(rows.subarray(index * (rank + 1), (index + 1) * (rank + 1)), shortFloat);

async function printWeights({ spec, factors }: RatingsModel, wantsAll: boolean): Promise<void> {
  const { rank } = factors;
  for (const [column, side] of sidesOf(spec, factors)) {
    const lineOf = (index: number): string => {
      const { key, weight, count, name } = featureOf(column, side, index, rank);
      return `${key}\t${weight}\t${count}\t${printable(name)}${wantsAll ? `\t${rowOf(side, index, rank).join(' ')}` : ''}\n`;
    };
    for (const part of inParts(side, lineOf)) await print(part);
  }
}

export async function inspectRatings(model: RatingsModel, flags: Flags): Promise<void> {
  if (flags.weights || flags.vectors) return printWeights(model, flags.vectors === true);
  const { name, examples, spec, factors, partitions = [] } = model;
  const { rank, mean, lowest, highest } = factors;
  const [users, items, ratings] = [factors.users.ends, factors.items.ends, factors.rated.items].map(
    ({ length }) => length,
  );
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
  const line = (bias: string, count: string, id = ''): string => `  ${bias.padStart(10)} ${count.padStart(13)}  ${id}`;
  const lines = [
    `Pipeline ${name}: a nomad model of rank ${rank}, learned from ${describeLayout(spec.layout)}`,
    `${formatCount(ratings)} ratings of ${formatCount(items)} items by ${formatCount(users)} users, from ${short(lowest)} to ${short(highest)} with a mean of ${short(mean)}`,
    `  user: ${spec.declared.categorical[0]}; item: ${spec.declared.categorical[1]}; rating: ${spec.declared.label}`,
    ...positions.slice(0, 20).map(([partition, offset]) => `  ${partition}: read up to offset ${offset}`),
    ...(strongest.length > 0 ? ['Largest biases:', line('bias', 'ratings', 'name')] : []),
    ...strongest.map(({ effect, count = 0, name: id }) =>
      line(`${effect > 0 ? '+' : ''}${short(effect)}`, formatCount(count), id),
    ),
  ];
  await printLines(lines.map(printable));
}

async function* tableOf({ rank, mean, users, items, rated }: Factors): AsyncIterable<Uint8Array> {
  const names = Array.from({ length: rank }, (_, factor) => `f${factor + 1}`);
  yield Buffer.from(`kind,id,ratings,bias,${names}\nglobal,,${rated.items.length},${mean}${',0'.repeat(rank)}\n`);
  for (const [kind, side] of Object.entries({ user: users, item: items })) {
    const lineOf = (index: number): string =>
      `${kind},"${idText(side, index).replaceAll('"', '""')}",${side.counts[index]},${rowOf(side, index, rank)}\n`;
    for (const part of inParts(side, lineOf)) yield Buffer.from(part);
  }
}

/** Gives false if the sources are not a ratings model, and no table of factors was asked for. */
export async function exportRatings(sources: string[], out: string, flags: Flags, log: Log): Promise<boolean> {
  const model = await findRatings(sources, log);
  if (!model && flags.factors)
    throw usageError(
      '--factors takes one nomad model file, or the state folder of its stream. For fm, use "inspect --vectors".',
    );
  if (!model) return false;
  checkOutput('--out', out, sources);
  const { name, examples, spec, factors } = model;
  if (flags.factors) await writeAtomically(out, tableOf(factors));
  else await writeModel(out, { name, examples, spec, factors, blocks: [] });
  const [users, items] = [factors.users, factors.items].map(({ ends }) => formatCount(ends.length));
  await printLines([`Wrote ${out}: ${users} users and ${items} items`]);
  return true;
}
