// NOMAD beside Surprise and LIBMF, in updates a second at rank 100. Reading the data is left out for all three.
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { installBenchPeers, PYTHON } from '../support/peers.mjs';
import { freshet, launch, median, megabytes, printTable, rounds, summaryOf, verdict } from './measure.mjs';

const RATINGS = Number(process.env.NOMAD_RATINGS ?? 10_000_000);
/** The shape of MovieLens 10M. */
const [USERS, ITEMS] = [Math.round(RATINGS / 143), 10_000];
const [RANK, EPOCHS, PLANTED] = [100, 10, 8];
const LONGEST_FIT_SECONDS = Math.ceil(RATINGS / 100_000) + 10;
const ROUNDS = rounds(3);

/** Half stars from a planted matrix. Some items are far more popular than others, and some users more active. */
async function generate(path) {
  let state = 1;
  const random = () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  };
  const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  const vector = () => Float32Array.from({ length: PLANTED }, normal);
  const [items, file] = [Array.from({ length: ITEMS }, vector), await open(path, 'w')];
  for (let user = 0, left = RATINGS; left > 0; user++) {
    const count = Math.min(left, 20 + Math.floor(-(RATINGS / USERS - 20) * Math.log(1 - random())));
    const [taste, rated] = [vector(), new Set()];
    while (rated.size < count) rated.add(Math.floor(ITEMS * random() ** 3));
    const lineOf = (item) => {
      const liking = taste.reduce((sum, factor, at) => sum + factor * items[item][at], 0) / 4 + 0.6 * normal();
      return `${user},${item},${Math.max(1, Math.min(10, Math.round(7 + 2 * liking))) / 2}\n`;
    };
    await file.write(Array.from(rated, lineOf).join(''));
    left -= count;
  }
  await file.close();
}

const SURPRISE = `
from surprise import SVD, Dataset, Reader
ratings = Dataset.load_from_file(sys.argv[1], Reader(sep=',', rating_scale=(0.5, 5))).build_full_trainset()
fit = lambda epochs: SVD(n_factors=${RANK}, n_epochs=epochs).fit(ratings)`;

const LIBMF = `
import numpy
from libmf import mf
ratings = numpy.loadtxt(sys.argv[1], delimiter=',', dtype=numpy.float32)
fit = lambda epochs: mf.MF(k=${RANK}, nr_iters=epochs, nr_threads=int(sys.argv[2]), quiet=True).fit(ratings)`;

/** The difference between two numbers of epochs leaves a peer's setting up out. Each fit has a process of its own. */
async function rateOf(setUp, few, many, ...args) {
  const seconds = async (epochs) => {
    const fit = `signal.alarm(${LONGEST_FIT_SECONDS})\nbegan = time.time()\nfit(${epochs})\nprint('took', time.time() - began)`;
    const { output } = await launch(PYTHON, ['-c', `import signal, sys, time${setUp}\n${fit}`, ...args]).ended;
    return Number(/^took (\S+)/m.exec(output)[1]);
  };
  return (RATINGS * (many - few)) / ((await seconds(many)) - (await seconds(few)));
}

export async function nomad(folder) {
  installBenchPeers('surprise');
  let hasLibmf = true;
  try {
    installBenchPeers('libmf');
  } catch {
    // It is compiled as it is installed.
    hasLibmf = false;
  }
  const data = join(folder, 'ratings.csv');
  await generate(data);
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
  const surprise = await rateOf(SURPRISE, 0, 2, data);
  const millions = (rate) => `${(rate / 1e6).toFixed(1)}M`;
  const times = (ratio) => `${ratio.toFixed(2)}×`;
  const ours = (workers, rate, comparison) => [
    `Freshet, ${workers} worker${workers > 1 ? 's' : ''}`,
    millions(rate),
    `${figure(workers, 'seconds').toFixed(1)} s, ${megabytes(figure(workers, 'peakBytes'))}`,
    comparison,
  ];
  const rows = [
    ours(1, one, `${times(one / surprise)} Surprise; ${verdict('5×', one >= 5 * surprise)}`),
    ours(2, two, `${times(two / one)} one worker; ${verdict('1.6×', two >= 1.6 * one)}`),
    ['Surprise SVD', millions(surprise), '', ''],
  ];
  for (const threads of hasLibmf ? [1, 2] : []) {
    const rate = await rateOf(LIBMF, 2, 2 + EPOCHS, data, threads).catch(() => undefined);
    if (!rate) {
      rows.push([`LIBMF on ${threads}`, 'failed, or did not end', '', '']);
      continue;
    }
    rows.push([
      `LIBMF, ${threads} thread${threads > 1 ? 's' : ''}`,
      millions(rate),
      '',
      `Freshet is ${times([one, two][threads - 1] / rate)} it`,
    ]);
  }
  if (!hasLibmf) rows.push(['LIBMF', 'did not install', '', '']);
  printTable(
    [`${millions(RATINGS)} ratings at rank ${RANK}`, 'updates a second', `whole run of ${EPOCHS} epochs`, 'comparison'],
    rows,
  );
}
