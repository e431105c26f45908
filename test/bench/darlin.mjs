// DARLIN beside LIBLINEAR on simulated clicks, as whole processes; and what the wire filters save.
import { closeSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  freshet,
  launch,
  median,
  megabytes,
  printTable,
  progress,
  rounds,
  startShard,
  summaryOf,
  verdict,
} from './measure.mjs';

const ROWS = Number(process.env.DARLIN_ROWS ?? 1_000_000);
const ROUNDS = rounds(1);
const NEAR = 1.001;
const DARLIN = ['--model', 'darlin', '--set', 'model.l1=1', '--set', 'model.bias=false', '--json'];
const FIELDS = 39;
const DIGITS = 8;
const [COMMA, SPACE, COLON, NEWLINE, ZERO, ONE] = Buffer.from(', :\n01');

/** Gives each value of each column an index. It works on bytes, since strings made this take longer than the fits. */
function toLibsvm(csv, libsvm) {
  const text = readFileSync(csv);
  const file = openSync(libsvm, 'w');
  const out = Buffer.alloc(1 << 20);
  const indices = Array.from({ length: FIELDS }, () => new Map());
  const row = new Int32Array(FIELDS);
  let size = 0;
  let used = 0;
  for (let at = text.indexOf('\n') + 1; at < text.length; at++) {
    used += out.write(text[at++] === ONE ? '+1' : '-1', used);
    for (let field = 0; field < FIELDS; field++) {
      let value = 0;
      if (text[at++] !== COMMA) throw new Error(`The values of ${csv} are not of ${DIGITS} hexadecimal digits`);
      for (const end = at + DIGITS; at < end; at++) value = (value << 4) | ((text[at] & 15) + 9 * (text[at] >> 6));
      row[field] = indices[field].get(value) ?? ++size;
      if (row[field] === size) indices[field].set(value, size);
    }
    for (const index of row.sort()) {
      out[used++] = SPACE;
      let place = 1;
      while (10 * place <= index) place *= 10;
      for (; place > 0; place = (place / 10) | 0) out[used++] = ZERO + (((index / place) | 0) % 10);
      out[used++] = COLON;
      out[used++] = ONE;
    }
    out[used++] = NEWLINE;
    if (used < out.length / 2) continue;
    writeFileSync(file, out.subarray(0, used));
    used = 0;
  }
  writeFileSync(file, out.subarray(0, used));
  closeSync(file);
}

const above = ({ objective }, optimum) => `${(100 * (objective / optimum - 1)).toFixed(3)}%`;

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

/** The first of a program's tolerances at which it ends near the optimum, with that run and any further rounds. */
async function loosest(tolerances, run, optimum) {
  for (const tolerance of tolerances) {
    const runs = [await run(tolerance)];
    progress(`  ended ${above(runs[0], optimum)} above the optimum`);
    if (runs[0].objective > NEAR * optimum) continue;
    while (runs.length < ROUNDS) runs.push(await run(tolerance));
    return { tolerance, runs };
  }
  throw new Error('No tolerance came within 0.1% of the optimum');
}

async function speed(folder, libsvm, optimum) {
  const model = join(folder, 'model');
  const runOurs = (tolerance) => runDarlin(libsvm, '--out', model, '--set', `model.tolerance=${tolerance}`);
  const runTheirs = (tolerance) => runLiblinear(libsvm, model, tolerance);
  const ours = await loosest([0.01, 0.001, 0.0001], runOurs, optimum);
  const theirs = await loosest([0.02, 0.01, 0.005, 0.002, 0.001], runTheirs, optimum);
  if (theirs.runs[0].objective < optimum * (1 - 1e-5)) throw new Error('LIBLINEAR ended below the supposed optimum');
  const secondsOf = (runs) => median(runs.map((run) => run.seconds));
  const rowOf = (name, runs, target = '') => {
    const [{ passes = '', nonzero, peakBytes }] = runs;
    return [name, secondsOf(runs).toFixed(1), above(runs[0], optimum), passes, nonzero, megabytes(peakBytes), target];
  };
  const target = verdict('within 0.1%, no slower', secondsOf(ours.runs) <= secondsOf(theirs.runs));
  printTable(
    ['path', 'seconds', 'above the optimum', 'passes', 'weights', 'peak memory', 'target'],
    [
      rowOf(`LIBLINEAR, \`-s 6 -e ${theirs.tolerance}\``, theirs.runs),
      rowOf(`Freshet, the same file, tolerance ${ours.tolerance}`, ours.runs, target),
    ],
  );
}

/** It also gives the optimum: the default stopping rule checks every feature, and tests hold it to LIBLINEAR's results. */
async function filters(csv) {
  const shards = await Promise.all([0, 1].map((index) => startShard(index, 2)));
  const over = ['--shards', shards.map(({ address }) => address).join(), '--workers', 2];
  const fit = (setting) => runDarlin(csv, ...over, '--set', `shards.filters=${setting}`);
  const plain = await fit('{keyCache: false}');
  const filtered = await fit('true');
  await Promise.all(shards.map((shard) => shard.stop()));
  const optimum = Math.min(plain.objective, filtered.objective);
  const total = ({ wire }) => wire.sent.after + wire.received.after;
  const saving = total(plain) / total(filtered);
  const rowOf = (name, run, target = '') => [
    ...[
      name,
      megabytes(run.wire.sent.after),
      megabytes(run.wire.received.after),
      (total(plain) / total(run)).toFixed(1),
    ],
    ...[above(run, optimum), run.passes, run.seconds.toFixed(1), target],
  ];
  const target = verdict('4x, within 0.1%', saving >= 4 && filtered.objective <= NEAR * optimum);
  printTable(
    ['filters', 'to the shards', 'from them', 'times fewer bytes', 'above the optimum', 'passes', 'seconds', 'target'],
    [rowOf('none', plain), rowOf('all', filtered, target)],
  );
  return optimum;
}

export async function darlin(folder) {
  const csv = join(folder, 'clicks.csv');
  const libsvm = join(folder, 'clicks.libsvm');
  await freshet('produce', '--simulate', '--fields', FIELDS, '--examples', ROWS, '--format', 'csv', '--out', csv).ended;
  progress('converting the rows to LIBSVM text');
  toLibsvm(csv, libsvm);
  await speed(folder, libsvm, await filters(csv));
}
