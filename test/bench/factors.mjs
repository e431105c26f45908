// Factor models and the deep model, beside the linear one and Vowpal Wabbit's network. xLearn joins in where
// XLEARN_TRAIN names its program.
import { createReadStream, createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream/promises';
import { installPeers, PYTHON } from '../support/peers.mjs';
import { launch, megabytes, printTable, rounds, verdict, warm } from './measure.mjs';
import { alternate, FTRL, ROWS, runFreshet, writeClicks } from './speed.mjs';

const ROUNDS = rounds(3);
const RANK = 16;
const MIN_DEEP_ROWS_A_SECOND = 50_000;
/** Like the deep model, this adds a layer of 16 units to a linear model. */
const VW_NETWORK = ['--nn', 16, '--inpass'];

/** xLearn does not hash, so it gets the same rows with their features already numbered. */
async function numbered(csv, path) {
  const numbers = new Map();
  const numberOf = (name) => numbers.get(name) ?? numbers.set(name, numbers.size).get(name);
  async function* lines() {
    for await (const line of createInterface(createReadStream(csv))) {
      const [label, ...values] = line.split(',');
      if (label !== 'click') yield `${label} ${values.map((value, at) => `${numberOf(at + value)}:1`).join(' ')}\n`;
    }
  }
  await pipeline(lines, createWriteStream(path));
  return path;
}

async function runVwNetwork(file) {
  const flags = ['--loss_function', 'logistic', '-b', 24, ...VW_NETWORK];
  const run = await launch(PYTHON, ['-m', 'vowpalwabbit', '-d', warm(file), ...flags]).ended;
  if (!run.output.includes(`number of examples = ${ROWS}`))
    throw new Error(`VW did not read every row:\n${run.output}`);
  return { ...run, logloss: Number(/average loss = (\S+)/.exec(run.output)[1]) };
}

export async function factors(folder) {
  installPeers();
  const text = await writeClicks(folder, 'vw');
  const csv = await writeClicks(folder, 'csv');
  const contenders = {
    linear: () => runFreshet(csv, ...FTRL),
    [`fm, rank ${RANK}`]: () => runFreshet(csv, '--model', 'fm', '--set', `model.rank=${RANK}`),
    deep: () => runFreshet(csv, '--model', 'deep'),
    [`VW, \`${VW_NETWORK.join(' ')}\``]: () => runVwNetwork(text),
  };
  const peer = process.env.XLEARN_TRAIN;
  if (peer) {
    const file = await numbered(csv, join(folder, 'clicks.libsvm'));
    const flags = ['-s', 1, '-k', RANK, '-e', 1, '-m', join(folder, 'xlearn.model')];
    contenders[`xLearn, \`-s 1 -k ${RANK} -e 1\``] = () => launch(peer, [warm(file), ...flags, '--no-bin']).ended;
  } else console.log('xLearn is left out: XLEARN_TRAIN does not name its xlearn_train program');
  const runs = await alternate(Object.values(contenders), ROUNDS);
  const [linear, fm, deep, vw] = runs;
  const targets = [
    '',
    verdict('a quarter', linear.seconds / fm.seconds >= 0.25),
    verdict(`${MIN_DEEP_ROWS_A_SECOND.toLocaleString('en')} a second`, ROWS / deep.seconds >= MIN_DEEP_ROWS_A_SECOND),
  ];
  printTable(
    [
      'model',
      'seconds (range)',
      'rows a second',
      'of the linear rate',
      'times VW',
      'log loss',
      'peak memory',
      'target',
    ],
    runs.map(({ seconds, range, logloss, peakBytes }, at) => [
      Object.keys(contenders)[at],
      `${seconds.toFixed(2)} (${range})`,
      (1000 * Math.round(ROWS / seconds / 1000)).toLocaleString('en'),
      (linear.seconds / seconds).toFixed(2),
      (vw.seconds / seconds).toFixed(2),
      logloss?.toFixed(4) ?? '',
      megabytes(peakBytes),
      targets[at] ?? '',
    ]),
  );
}
