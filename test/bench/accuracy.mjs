// Progressive log loss of one pass over seven public data sets: Vowpal Wabbit by default and tuned, and Freshet's models.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { installPeers, PYTHON } from '../support/peers.mjs';
import { freshet, launch, printTable, summaryOf, verdict } from './measure.mjs';

/** The first is VW's default. */
const VW_SETTINGS = [
  '',
  '-l 0.1',
  '-l 0.25',
  '-l 1.5',
  '-l 5',
  '--ftrl --ftrl_alpha 0.05 --ftrl_beta 1',
  '--ftrl --ftrl_alpha 0.2 --ftrl_beta 1',
  '--ftrl --ftrl_alpha 1 --ftrl_beta 1',
  '--coin',
  '--sgd --power_t 0 -l 0.05',
];

const pathOf = (name) => join(process.env.FRESHET_DATA, name);
const linesOf = (name) =>
  String(gunzipSync(readFileSync(pathOf(name))))
    .split(/\r?\n/)
    .filter(Boolean);
/** None of these files has a separator inside a cell. */
const tableOf = (name, separator = ',') => linesOf(name).map((line) => line.replaceAll('"', '').split(separator));

const BINS = 32;

/** Returns a function that turns a column's cell into VW's categories: a time's hour and weekday, or a number's quantile. */
function encoderFor(cells, areNumbersIds) {
  if (/^\d{4}-\d\d-\d\d/.test(cells[0]))
    return (cell) => [`h${cell.slice(11, 13)}`, `d${new Date(cell.slice(0, 10)).getUTCDay()}`];
  const numbers = Float64Array.from(cells.filter(Boolean), Number).sort();
  if (areNumbersIds || numbers.some(Number.isNaN) || new Set(numbers).size <= BINS) return (cell) => [cell];
  const edges = Array.from({ length: BINS }, (_, bin) => numbers[Math.floor((bin * numbers.length) / BINS)]);
  return (cell) => [edges.findLastIndex((edge) => edge <= Number(cell))];
}

/** Returns each row's label and features for VW, which does not bin numbers or read times by itself. */
function asCategories([header, ...rows], label, { ignored, areNumbersIds } = {}) {
  const labelAt = header.indexOf(label);
  const columns = [...header.keys()].filter((at) => at !== labelAt && header[at] !== ignored);
  const encoders = header.map((_, at) =>
    encoderFor(
      rows.map((cells) => cells[at]),
      areNumbersIds,
    ),
  );
  const featuresOf = (cell, at) => (cell === '' ? [] : encoders[at](cell).map((value) => `${at}=${value}`));
  return rows.map((cells) => ({
    isPositive: ['1', 'yes'].includes(cells[labelAt]),
    features: columns.flatMap((at) => featuresOf(cells[at], at)),
  }));
}

/** A data set that Freshet reads as it is published. */
function published(name, label, separator, ignored) {
  const flags = ['--label', label, ...(ignored ? ['--ignore', ignored] : [])];
  return { input: [pathOf(name), ...flags], rows: asCategories(tableOf(name, separator), label, { ignored }) };
}

/** A data set that had to be sorted or labelled first. Its label is the last column, and its numbers are ids. */
function prepared(folder, table) {
  const file = join(folder, 'table.csv');
  const label = table[0].at(-1);
  writeFileSync(file, `${table.join('\n')}\n`);
  return { input: [file, '--label', label], rows: asCategories(table, label, { areNumbersIds: true }) };
}

/** Each data set's target, and a function that loads it. */
const DATA_SETS = {
  Criteo: [
    0.486,
    () => {
      const rows = tableOf('criteo.tsv.gz', '\t');
      return { input: [pathOf('criteo.tsv.gz')], rows: asCategories([[...rows[0].keys()], ...rows], 0) };
    },
  ],
  'Bank marketing': [0.283, () => published('bank.csv.gz', 'y', ';', 'duration')],
  Electricity: [0.336, () => published('elec.csv.gz', 'class')],
  Frappe: [
    0.365,
    () => ({
      input: [pathOf('frappe.train.libsvm.gz')],
      rows: tableOf('frappe.train.libsvm.gz', ' ').map(([label, ...features]) => ({
        isPositive: label === '1',
        features,
      })),
    }),
  ],
  TalkingData: [
    0.0098,
    (folder) => {
      // `attributed_time` gives the label away. The last column but one is then `click_time`.
      const [header, ...rows] = tableOf('talkingdata.csv.gz').map((cells) => cells.toSpliced(-2, 1));
      return prepared(folder, [header, ...rows.sort((a, b) => a.at(-2).localeCompare(b.at(-2)))]);
    },
  ],
  MovieLens: [
    0.556,
    (folder) => {
      const [, ...ratings] = tableOf('movielens.csv.gz');
      const rows = ratings
        .sort((a, b) => a[3] - b[3])
        .map(([user, movie, stars]) => [user, movie, stars < 4 ? '0' : '1']);
      return prepared(folder, [['userId', 'movieId', 'liked'], ...rows]);
    },
  ],
  Flights: [0.445, () => published('flights.csv.gz', 'late')],
};

/** The deep model's loss may be at most this multiple of the linear model's. Where interactions matter, it must gain. */
const MAX_DEEP_COST = 1.002;
const DEEP_TARGETS = { Frappe: 0.335 };

async function vwLosses(folder, rows) {
  const file = join(folder, 'rows.vw');
  writeFileSync(
    file,
    rows.map(({ isPositive, features }) => `${isPositive ? 1 : -1} |f ${features.join(' ')}\n`).join(''),
  );
  const losses = [];
  for (const setting of VW_SETTINGS) {
    const flags = ['--loss_function', 'logistic', '-b', 24, ...setting.split(' ').filter(Boolean)];
    const { output } = await launch(PYTHON, ['-m', 'vowpalwabbit', '-d', file, ...flags]).ended;
    if (!output.includes(`number of examples = ${rows.length}`))
      throw new Error(`VW did not read every row:\n${output}`);
    losses.push(Number(/average loss = (\S+)/.exec(output)[1]));
  }
  return losses;
}

async function freshetLoss({ input, rows }, ...flags) {
  const run = await freshet('train', ...input, '--json', ...flags).ended;
  const { examples, progressive } = summaryOf(run);
  if (examples !== rows.length) throw new Error(`Freshet did not read every row:\n${run.output}`);
  return progressive.logloss;
}

export async function accuracy(folder) {
  if (!process.env.FRESHET_DATA)
    throw new Error('The accuracy benchmark needs the public data sets. Set FRESHET_DATA.');
  installPeers();
  const table = [];
  for (const [name, [target, load]] of Object.entries(DATA_SETS)) {
    const data = load(folder);
    const peer = await vwLosses(folder, data.rows);
    const ftrl = await freshetLoss(data, '--workers', 2, '--set', 'model.optimizer.type=ftrl');
    const two = await freshetLoss(data, '--workers', 2);
    const eight = await freshetLoss(data, '--workers', 8);
    const deep = await freshetLoss(data, '--workers', 2, '--model', 'deep');
    const deepTarget = Math.min(MAX_DEEP_COST * two, DEEP_TARGETS[name] ?? Infinity);
    const losses = [peer[0], Math.min(...peer), ftrl, two, eight, deep].map((loss) => loss.toFixed(4));
    const linearVerdict = verdict(target, two <= target && eight <= 1.02 * target);
    table.push([name, ...losses, linearVerdict, verdict(deepTarget.toFixed(4), deep <= deepTarget)]);
  }
  printTable(
    [
      'data',
      'VW default',
      'VW best of ten',
      '`ftrl`',
      '`auto`',
      '`auto`, 8 workers',
      '`deep`',
      'target',
      '`deep` target',
    ],
    table,
  );
}
