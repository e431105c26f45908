// The cost of a baseline, two columns of segments and the top shares: whole processes, alternating runs, medians.
import { createReadStream, createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream/promises';
import { freshet, printTable, rounds, verdict, warm } from './measure.mjs';
import { alternate, SPEED_ROWS, writeClicks } from './speed.mjs';
import { childrenCpuSeconds } from './usage.mjs';

const ROWS = Number(process.env.BENCH_ROWS ?? SPEED_ROWS);
const LARGEST_FALL = 0.1;

const EVALUATION = { baseline: 'prod_score', by: ['country', 'os'], top: [0.001, 0.01] };
const WITHOUT = ['--ignore', 'prod_score'];
const WITH = ['--set', `evaluation=${JSON.stringify(EVALUATION)}`];
/** With a listener, shard 0 also keeps the figures of all trainers. */
const LISTENING = ['--set', 'http.listen=127.0.0.1:0'];

/** Adds a country, a system and another model's score to the rows of the other benchmarks. */
async function writeScoredClicks(folder) {
  const lines = createInterface(createReadStream(await writeClicks(folder, 'csv', ROWS)));
  const file = join(folder, 'scored.csv');
  async function* scored() {
    let row = 0;
    for await (const line of lines) {
      const draw = (salt) => (Math.imul(row ^ (row >>> 7), 0x9e3779b1 + 2 * salt) >>> 8) / 2 ** 24;
      const score = (0.01 + 0.4 * draw(1) + (line[0] === '1' ? 0.1 : 0)).toFixed(6);
      const cells = `c${Math.floor(50 * draw(2) ** 2)},os${Math.floor(5 * draw(3))},${score}`;
      yield `${line},${row++ === 0 ? 'country,os,prod_score' : cells}\n`;
    }
  }
  await pipeline(scored, createWriteStream(file));
  return file;
}

/** The time of a run here is its processor time, over all its threads. */
async function learn(file, flags) {
  const before = childrenCpuSeconds();
  const run = await freshet('train', warm(file), '--json', ...flags).ended;
  if (!run.output.includes(`"examples":${ROWS},`)) throw new Error(`Freshet did not read every row:\n${run.output}`);
  return { ...run, seconds: childrenCpuSeconds() - before };
}

export async function evaluation(folder) {
  const file = await writeScoredClicks(folder);
  const contenders = {
    'the score is ignored': WITHOUT,
    'baseline, segments and top shares': WITH,
    'the score is ignored, with a listener': [...WITHOUT, ...LISTENING],
    'baseline, segments and top shares, with a listener': [...WITH, ...LISTENING],
  };
  const runs = await alternate(
    Object.values(contenders).map((flags) => () => learn(file, flags)),
    rounds(5),
  );
  const targetOf = (at) => {
    const fall = 1 - runs[at - 1].seconds / runs[at].seconds;
    return verdict(
      `the rate falls by ${(100 * fall).toFixed(1)}%, at most ${100 * LARGEST_FALL}%`,
      fall <= LARGEST_FALL,
    );
  };
  printTable(
    ['CSV, 41 features', 'processor seconds (range)', 'rows a processor second', 'target'],
    runs.map(({ seconds, range }, at) => [
      Object.keys(contenders)[at],
      `${seconds.toFixed(2)} (${range})`,
      Math.round(ROWS / seconds).toLocaleString('en'),
      at % 2 === 1 ? targetOf(at) : '',
    ]),
  );
}
