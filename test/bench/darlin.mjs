// DARLIN beside LIBLINEAR on simulated clicks, as whole processes; and what the wire filters save.
import { createReadStream, readFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { freshet, launch, median, megabytes, printTable, rounds, startShard, summaryOf, verdict } from './measure.mjs';

const ROWS = 1_000_000;
const ROUNDS = rounds(3);
const NEAR = 1.001;
const DARLIN = ['--model', 'darlin', '--set', 'model.l1=1', '--set', 'model.bias=false', '--json'];

const linesOf = (file) => createInterface({ input: createReadStream(file) });

/** Gives each value of each column an index. */
async function toLibsvm(csv, libsvm) {
  const [file, indices] = [await open(libsvm, 'w'), []];
  let [size, lines] = [0, []];
  const indexOf = (value, column) => {
    indices[column] ??= new Map();
    if (!indices[column].has(value)) indices[column].set(value, ++size);
    return indices[column].get(value);
  };
  for await (const line of linesOf(csv)) {
    const [label, ...values] = line.split(',');
    if (label === 'click') continue;
    lines.push(`${label === '1' ? '+1' : '-1'} ${Int32Array.from(values, indexOf).sort().join(':1 ')}:1\n`);
    if (lines.length < 10_000) continue;
    await file.write(lines.join(''));
    lines = [];
  }
  await file.write(lines.join(''));
  await file.close();
}

async function runLiblinear(data, model, tolerance) {
  const run = await launch('liblinear-train', ['-s', 6, '-c', 1, '-e', tolerance, data, model]).ended;
  const weights = readFileSync(model, 'utf8').split('\nw\n')[1].trim().split(/\s+/);
  const nonzero = weights.filter((weight) => Number(weight) !== 0).length;
  return { ...run, nonzero, objective: Number(/Objective value = (\S+)/.exec(run.output)[1]) };
}

async function runDarlin(data, ...flags) {
  const run = await freshet('train', data, ...DARLIN, ...flags).ended;
  const summary = summaryOf(run);
  if (summary.examples !== ROWS) throw new Error(`Freshet did not read every row:\n${run.output}`);
  return { ...summary, ...run };
}

/** The loosest of a program's tolerances at which it ends near the optimum. */
async function loosest(tolerances, run, optimum) {
  for (const tolerance of tolerances) if ((await run(tolerance)).objective <= NEAR * optimum) return tolerance;
  throw new Error('No tolerance came within 0.1% of the optimum');
}

async function speed(folder, csv, libsvm) {
  const model = join(folder, 'model');
  const theirs = (tolerance) => runLiblinear(libsvm, model, tolerance);
  const ours = (data, tolerance) =>
    runDarlin(data, '--out', model, ...(tolerance ? ['--set', `model.tolerance=${tolerance}`] : []));
  const optimum = Math.min((await ours(csv, 1e-7)).objective, (await theirs(0.0005)).objective);
  const epsilon = await loosest([0.02, 0.01, 0.005, 0.003, 0.002, 0.001, 0.0005], theirs, optimum);
  const tolerance = await loosest([0.01, 0.001, 0.0001, 0.00001], (value) => ours(libsvm, value), optimum);
  const paths = {
    [`LIBLINEAR, \`-s 6 -e ${epsilon}\``]: () => theirs(epsilon),
    [`Freshet, the same file, tolerance ${tolerance}`]: () => ours(libsvm, tolerance),
    'Freshet, the same file, default tolerance': () => ours(libsvm),
    'Freshet, CSV, default tolerance': () => ours(csv),
  };
  const runs = Object.keys(paths).map(() => []);
  for (let round = 0; round < ROUNDS; round++)
    for (const [index, run] of Object.values(paths).entries()) runs[index].push(await run());
  const seconds = runs.map((all) => all.map((run) => run.seconds));
  const rows = Object.keys(paths).map((name, index) => {
    const [{ objective, nonzero, passes, peakBytes }] = runs[index];
    const isMet = objective <= NEAR * optimum && median(seconds[index]) <= median(seconds[0]);
    const range = `${Math.min(...seconds[index]).toFixed(1)}–${Math.max(...seconds[index]).toFixed(1)}`;
    return [
      ...[name, `${median(seconds[index]).toFixed(1)} (${range})`, `${(100 * (objective / optimum - 1)).toFixed(3)}%`],
      ...[passes ?? '', nonzero, megabytes(peakBytes), index === 1 ? verdict('within 0.1%, no slower', isMet) : ''],
    ];
  });
  printTable(['path', 'seconds (range)', 'above the optimum', 'passes', 'weights', 'peak memory', 'target'], rows);
  return optimum;
}

async function filters(csv, optimum) {
  const shards = await Promise.all([0, 1].map((index) => startShard(index, 2)));
  const over = ['--shards', shards.map(({ address }) => address).join(), '--workers', 2, '--set'];
  const rows = [];
  let plain;
  for (const [name, setting] of [
    ['none', '{keyCache: false}'],
    ['key cache', '{keyCache: true}'],
    ['and compression', '{compress: true}'],
    ['and 2-byte fixed point', 'true'],
  ]) {
    const { wire, objective, passes, seconds } = await runDarlin(csv, ...over, `shards.filters=${setting}`);
    const total = (stage) => wire.sent[stage] + wire.received[stage];
    plain ??= total('before');
    const saving = plain / total('after');
    rows.push([
      ...[
        name,
        megabytes(wire.sent.after),
        megabytes(wire.received.after),
        saving.toFixed(1),
        passes,
        seconds.toFixed(1),
      ],
      setting === 'true' ? verdict('4x, within 0.1%', saving >= 4 && objective <= NEAR * optimum) : '',
    ]);
  }
  await Promise.all(shards.map((shard) => shard.stop()));
  printTable(['filters', 'to the shards', 'from them', 'times fewer bytes', 'passes', 'seconds', 'target'], rows);
}

export async function darlin(folder) {
  const [csv, libsvm] = [join(folder, 'clicks.csv'), join(folder, 'clicks.libsvm')];
  await freshet('produce', '--simulate', '--fields', 39, '--examples', ROWS, '--format', 'csv', '--out', csv).ended;
  await toLibsvm(csv, libsvm);
  await filters(csv, await speed(folder, csv, libsvm));
}
