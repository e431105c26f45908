// Boosted trees beside LightGBM and XGBoost: whole processes that read a text file, fit 100 rounds on two threads, and
// score a test file. BENCH_SCALE shrinks the data, and BENCH_ROUNDS sets how often each program runs.
import { closeSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { installBenchPeers, PYTHON } from '../support/peers.mjs';
import { freshet, launch, median, megabytes, printTable, rounds, summaryOf, verdict } from './measure.mjs';

const SCALE = Number(process.env.BENCH_SCALE ?? 1);
const RUNS = rounds(1);
const PEER = join(import.meta.dirname, 'trees.py');
const NUMBERS = 28;
const WORDS = 10_000;
const WORDS_A_ROW = 50;
/** A test AUC this close to LightGBM's counts as the same. */
const AUC_SLACK = 0.002;

let state = 20_170_101;
function uniform() {
  state = (state * 48_271) % 2_147_483_647;
  return state / 2_147_483_647;
}
const normal = () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
const labelOf = (logit) => Number(uniform() < 1 / (1 + Math.exp(-logit)));

/** Bell-shaped and skewed numbers, all of which matter a little, alone and in pairs. */
function denseRow() {
  const x = Array.from({ length: NUMBERS }, normal);
  let logit = 0;
  for (let at = 0; at < NUMBERS; at++)
    logit += (Math.sin(2 * x[at] + at) + (at % 3 === 0 ? x[at] * x[(at + 5) % NUMBERS] : 0)) / (1 + at / 4);
  return `${labelOf(logit)},${x.map((value, at) => Math.round(1e4 * (at % 4 ? value : Math.exp(value))) / 1e4)}\n`;
}

/** Words with Zipf's frequencies and with counts, of which one in seven has an effect. */
function sparseRow() {
  const words = new Set();
  while (words.size < WORDS_A_ROW) words.add(Math.floor(WORDS ** uniform()));
  const cells = [...words].sort((a, b) => a - b).map((word) => [word, Math.ceil(-2 * Math.log(uniform()))]);
  const logit = cells.reduce((sum, [word, count]) => sum + (word % 7 ? 0 : Math.sin(word) * Math.sqrt(count)), 0);
  return `${labelOf(logit)} ${cells.map((cell) => cell.join(':')).join(' ')}\n`;
}

function writeRows(path, rows, rowOf) {
  const file = openSync(path, 'w');
  for (let done = 0; done < rows; done += 1000) writeSync(file, Array.from({ length: 1000 }, rowOf).join(''));
  closeSync(file);
  return path;
}

export const TREE_DATA = [
  { name: `${NUMBERS} numbers`, format: 'csv', rows: 1_000_000, rowOf: denseRow },
  {
    name: `${WORDS_A_ROW} of ${WORDS.toLocaleString('en')} features`,
    format: 'libsvm',
    rows: 100_000,
    rowOf: sparseRow,
  },
];

export const writeData = (folder, { format, rows, rowOf }) => [
  writeRows(join(folder, `train.${format}`), SCALE * rows, rowOf),
  writeRows(join(folder, `test.${format}`), 20_000, rowOf),
];

export async function trees(folder) {
  installBenchPeers('lightgbm', 'xgboost');
  const table = [];
  for (const data of TREE_DATA) {
    const [train, test] = writeData(folder, data);
    const model = join(folder, 'model');
    const programs = {
      LightGBM: () => launch(PYTHON, [PEER, 'lightgbm', train, test, model]),
      XGBoost: () => launch(PYTHON, [PEER, 'xgboost', train, test, model]),
      Freshet: () =>
        freshet('train', train, '--model', 'gbdt', '--workers', 2, '--test', test, '--out', model, '--json'),
    };
    const runs = Object.fromEntries(Object.keys(programs).map((name) => [name, []]));
    for (let run = 0; run < RUNS; run++)
      for (const [name, start] of Object.entries(programs)) runs[name].push(await start().ended);
    const figuresOf = (name) => ({
      seconds: median(runs[name].map(({ seconds }) => seconds)),
      bytes: median(runs[name].map(({ peakBytes }) => peakBytes)),
      auc: summaryOf(runs[name][0]).test.auc,
    });
    const peer = figuresOf('LightGBM');
    for (const name of Object.keys(programs)) {
      const { seconds, bytes, auc } = figuresOf(name);
      const time = seconds / peer.seconds;
      const memory = bytes / peer.bytes;
      const targets = () => [
        verdict('time', time <= 2),
        verdict('memory', memory <= 2),
        verdict('AUC', auc >= peer.auc - AUC_SLACK),
      ];
      table.push([
        `${(SCALE * data.rows).toLocaleString('en')} rows of ${data.name}`,
        name,
        `${seconds.toFixed(1)} (${time.toFixed(2)}x)`,
        `${megabytes(bytes)} (${memory.toFixed(2)}x)`,
        auc.toFixed(4),
        name === 'Freshet' ? targets().join('; ') : '',
      ]);
    }
  }
  printTable(['data', 'program', 'seconds', 'peak memory', 'test AUC', 'within 2x of LightGBM'], table);
}
