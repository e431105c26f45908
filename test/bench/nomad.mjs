// NOMAD beside LIBMF, in updates a second at rank 100. Reading the data is left out for both.
import { closeSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { installLibmf, PYTHON } from '../support/peers.mjs';
import { freshet, launch, median, megabytes, printTable, progress, rounds, summaryOf, verdict } from './measure.mjs';

const RATINGS = Number(process.env.NOMAD_RATINGS ?? 10_000_000);
/** The shape of MovieLens 10M. */
const USERS = Math.round(RATINGS / 143);
const ITEMS = 10_000;
/** The rank and the epochs are Freshet's defaults. */
const RANK = 100;
const EPOCHS = 30;
const PLANTED = 8;
const LIBMF_EPOCHS = 6;
const LIBMF_SECONDS = 60;
const TIMES_LIBMF = 1.5;
const ROUNDS = rounds(3);

/** Half stars from a planted matrix. Some items are far more popular than others, and some users more active. */
function generate(path) {
  let state = 1;
  const random = () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  };
  const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  const vector = () => Float32Array.from({ length: PLANTED }, normal);
  const items = Array.from({ length: ITEMS }, vector);
  const file = openSync(path, 'w');
  const lastRater = new Int32Array(ITEMS).fill(-1);
  for (let user = 0, left = RATINGS; left > 0; user++) {
    const count = Math.min(left, 20 + Math.floor(-(RATINGS / USERS - 20) * Math.log(1 - random())));
    const taste = vector();
    const rated = [];
    while (rated.length < count) {
      const item = Math.floor(ITEMS * random() ** 3);
      if (lastRater[item] !== user) rated.push(item);
      lastRater[item] = user;
    }
    let lines = '';
    for (const item of rated) {
      let product = 0;
      for (let at = 0; at < PLANTED; at++) product += taste[at] * items[item][at];
      const liking = product / 4 + 0.6 * normal();
      lines += `${user},${item},${Math.max(1, Math.min(10, Math.round(7 + 2 * liking))) / 2}\n`;
    }
    writeSync(file, lines);
    left -= count;
  }
  closeSync(file);
}

/** From the end of its first epoch, which moves only 8 of the factors. Undefined if it has not finished in time. */
async function libmfRate(data, threads, home) {
  const run = launch(PYTHON, [join(import.meta.dirname, 'nomad.py'), data, RANK, 1 + LIBMF_EPOCHS, threads, home]);
  const ends = [];
  run.child.stdout.on('data', () => {
    const count = run.output.match(/^ +\d+ +[\d.]+ +\S+\n/gm)?.length ?? 0;
    while (ends.length < count) ends.push(run.seconds());
  });
  const limit = setTimeout(() => run.child.kill('SIGKILL'), 1000 * LIBMF_SECONDS);
  await run.ended.catch((error) => run.child.killed || Promise.reject(error)).finally(() => clearTimeout(limit));
  return ends.length > LIBMF_EPOCHS ? (RATINGS * LIBMF_EPOCHS) / (ends[LIBMF_EPOCHS] - ends[0]) : undefined;
}

export async function nomad(folder) {
  progress('installing LIBMF, if it is missing');
  const libmf = installLibmf();
  const data = join(folder, 'ratings.csv');
  progress(`generating ${RATINGS.toLocaleString('en')} ratings`);
  generate(data);
  const flags = ['--model', 'nomad', '--epochs', EPOCHS, '--set', `model.rank=${RANK}`, '--json'];
  const runs = { 1: [], 2: [] };
  for (let round = 0; round < ROUNDS; round++)
    for (const workers of [1, 2]) {
      const run = await freshet('train', data, ...flags, '--workers', workers).ended;
      const summary = summaryOf(run);
      if (summary.ratings !== RATINGS) throw new Error(`Freshet did not keep every rating:\n${run.output}`);
      runs[workers].push({ ...summary, ...run });
    }
  const figure = (workers, name) => median(runs[workers].map((run) => run[name]));
  const [one, two] = [1, 2].map((workers) => figure(workers, 'updatesPerSecond'));
  const millions = (rate) => `${(rate / 1e6).toFixed(1)}M`;
  const times = (ratio) => `${ratio.toFixed(2)}×`;
  const ours = (workers, rate, comparison) => [
    `Freshet, ${workers} worker${workers > 1 ? 's' : ''}`,
    millions(rate),
    `${figure(workers, 'seconds').toFixed(1)} s, ${megabytes(figure(workers, 'peakBytes'))}`,
    comparison,
  ];
  const rows = [ours(1, one, ''), ours(2, two, `${times(two / one)} one worker; ${verdict('1.6×', two >= 1.6 * one)}`)];
  for (const [threads, rate] of [
    [1, one],
    [2, two],
  ]) {
    const name = `LIBMF, ${threads} thread${threads > 1 ? 's' : ''}`;
    const peer = libmf && (await libmfRate(data, threads, libmf));
    // A target that could not be measured is not met.
    const target = verdict(`${TIMES_LIBMF}×`, Boolean(peer) && rate >= TIMES_LIBMF * peer);
    if (peer) rows.push([name, millions(peer), '', `Freshet is ${times(rate / peer)} it; ${target}`]);
    else rows.push([name, libmf ? `did not finish in ${LIBMF_SECONDS} s` : 'did not install', '', target]);
  }
  printTable(
    [`${millions(RATINGS)} ratings at rank ${RANK}`, 'updates a second', `whole run of ${EPOCHS} epochs`, 'comparison'],
    rows,
  );
}
