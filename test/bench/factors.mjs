// Factor models beside the linear one, and beside xLearn where XLEARN_TRAIN names its program.
import { createReadStream, createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream/promises';
import { launch, megabytes, printTable, rounds, verdict, warm } from './measure.mjs';
import { alternate, FTRL, ROWS, runFreshet, writeClicks } from './speed.mjs';

const ROUNDS = rounds(3);
const RANK = 16;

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

export async function factors(folder) {
  const csv = await writeClicks(folder, 'csv');
  const contenders = {
    linear: () => runFreshet(csv, ...FTRL),
    [`fm, rank ${RANK}`]: () => runFreshet(csv, '--model', 'fm', '--set', `model.rank=${RANK}`),
  };
  const peer = process.env.XLEARN_TRAIN;
  if (peer) {
    const file = await numbered(csv, join(folder, 'clicks.libsvm'));
    const flags = ['-s', 1, '-k', RANK, '-e', 1, '-m', join(folder, 'xlearn.model')];
    contenders[`xLearn, \`-s 1 -k ${RANK} -e 1\``] = () => launch(peer, [warm(file), ...flags, '--no-bin']).ended;
  } else console.log('xLearn is left out: XLEARN_TRAIN does not name its xlearn_train program');
  const runs = await alternate(Object.values(contenders), ROUNDS);
  printTable(
    ['model', 'seconds (range)', 'rows a second', 'of the linear rate', 'log loss', 'peak memory', 'target'],
    runs.map(({ seconds, range, logloss, peakBytes }, at) => [
      Object.keys(contenders)[at],
      `${seconds.toFixed(2)} (${range})`,
      (1000 * Math.round(ROWS / seconds / 1000)).toLocaleString('en'),
      (runs[0].seconds / seconds).toFixed(2),
      logloss?.toFixed(4) ?? '',
      megabytes(peakBytes),
      at === 1 ? verdict('a quarter', runs[0].seconds / seconds >= 0.25) : '',
    ]),
  );
}
