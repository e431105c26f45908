// The linear model on files beside Vowpal Wabbit and River: whole processes, alternating runs, medians.
import { join } from 'node:path';
import { installBenchPeers, installPeers, PYTHON } from '../support/peers.mjs';
import { CLI, freshet, launch, median, megabytes, printTable, rounds, summaryOf, verdict, warm } from './measure.mjs';

/** Of the comparisons with Vowpal Wabbit, and of those among our own models. */
export const SPEED_ROWS = 2_000_000;
export const ROWS = 1_000_000;
/** The targets against Vowpal Wabbit's FTRL are for the same optimiser. */
export const FTRL = ['--set', 'model.optimizer.type=ftrl'];
const RIVER_ROWS = 50_000;

export async function writeClicks(folder, format, rows = ROWS) {
  const file = join(folder, `clicks.${format}`);
  await freshet('produce', '--simulate', '--fields', 39, '--examples', rows, '--format', format, '--out', file).ended;
  return file;
}

export async function runVw(file, ...flags) {
  const args = ['-m', 'vowpalwabbit', '-d', warm(file), '--loss_function', 'logistic', '--ftrl', '-b', 24, ...flags];
  const run = await launch(PYTHON, args).ended;
  if (!run.output.includes(`number of examples = ${SPEED_ROWS}`))
    throw new Error(`VW did not read every row:\n${run.output}`);
  return { ...run, logloss: Number(/average loss = (\S+)/.exec(run.output)[1]) };
}

async function learned(rows, { ended }) {
  const run = await ended;
  const { examples, progressive } = summaryOf(run);
  if (examples !== rows) throw new Error(`Freshet did not read every row:\n${run.output}`);
  return { ...run, logloss: progressive.logloss };
}

export const runFreshet = (file, ...flags) => learned(ROWS, freshet('train', warm(file), '--json', ...flags));

/** River would need many minutes for the file, so it times its own loop over the first rows. */
async function runRiver(csv) {
  const run = await launch(PYTHON, [join(import.meta.dirname, 'river_ftrl.py'), csv, RIVER_ROWS]).ended;
  return { ...run, seconds: Number(/seconds (\S+)/.exec(run.output)[1]) };
}

/** Runs each contender in turn, round after round, and keeps the median time and loss and the highest memory. */
export async function alternate(contenders, times) {
  const runs = contenders.map(() => []);
  for (let round = 0; round < times; round++)
    for (const [at, run] of contenders.entries()) runs[at].push(await run(round));
  return runs.map((list) => ({
    seconds: median(list.map(({ seconds }) => seconds)),
    range: [Math.min, Math.max].map((pick) => pick(...list.map(({ seconds }) => seconds)).toFixed(1)).join('–'),
    logloss: list[0].logloss && median(list.map(({ logloss }) => logloss)),
    last: list.at(-1),
    peakBytes: Math.max(...list.map(({ peakBytes }) => peakBytes)),
  }));
}

export const HEADING = ['path', 'seconds (range)', 'rows a second', 'times VW', 'log loss', 'peak memory', 'target'];

export function row(name, { seconds, range, logloss, peakBytes, rows = SPEED_ROWS }, peer, ...targets) {
  const rate = rows / seconds;
  const peerRate = SPEED_ROWS / peer.seconds;
  return [
    name,
    seconds.toFixed(2) + (range ? ` (${range})` : ''),
    Number(rate.toPrecision(3)).toLocaleString('en'),
    (rate / peerRate).toFixed(2),
    logloss?.toFixed(4) ?? '',
    megabytes(peakBytes),
    targets.join('; '),
  ];
}

export const timesVw = (times, run, peer) => verdict(`${times}x`, peer.seconds / run.seconds >= times);

export async function files(folder) {
  installPeers();
  installBenchPeers('river');
  const [vw, csv, json] = await Promise.all(
    ['vw', 'csv', 'json'].map((format) => writeClicks(folder, format, SPEED_ROWS)),
  );
  const train = (...paths) =>
    learned(SPEED_ROWS * paths.length, freshet('train', ...paths.map(warm), '--json', ...FTRL));
  const byDefault = () => learned(SPEED_ROWS, freshet('train', warm(vw), '--json'));
  const onOneCore = () =>
    learned(
      SPEED_ROWS,
      launch('taskset', ['-c', 0, process.execPath, CLI, 'train', warm(vw), '--workers', 1, '--json', ...FTRL]),
    );
  const [peer, text, table, objects, pinned, auto] = await alternate(
    [() => runVw(vw), ...[vw, csv, json].map((file) => () => train(file)), onOneCore, byDefault],
    rounds(5),
  );
  // VW's default rate is far too low for these rows, and would make any loss look good.
  const tuned = await runVw(vw, '--ftrl_alpha', 0.1, '--ftrl_beta', 1);
  // The same keys ten times over, so that any growth in memory would be the rows'.
  const tenfold = { ...(await train(...Array(10).fill(vw))), rows: 10 * SPEED_ROWS, logloss: undefined };
  const river = { ...(await runRiver(csv)), rows: RIVER_ROWS };
  const scaling = pinned.seconds / text.seconds;
  printTable(HEADING, [
    row('Vowpal Wabbit, `--ftrl -b 24`', peer, peer),
    row('the same with `--ftrl_alpha 0.1 --ftrl_beta 1`, one run', tuned, peer),
    row(`River, FTRL on the first ${RIVER_ROWS.toLocaleString('en')} rows, one run`, river, peer),
    row(
      'Freshet `ftrl`, VW text',
      text,
      peer,
      timesVw(3, text, peer),
      verdict('loss within 0.3%', text.logloss <= 1.003 * Math.min(peer.logloss, tuned.logloss)),
      verdict('500 MB', text.peakBytes < 500 * 2 ** 20),
    ),
    row('Freshet `ftrl`, CSV', table, peer, timesVw(3, table, peer)),
    row('Freshet `ftrl`, JSON Lines', objects, peer, timesVw(2, objects, peer)),
    row(
      '`ftrl`, VW text, one worker on one core',
      pinned,
      peer,
      verdict(`two are ${scaling.toFixed(2)}x, of 1.6x`, scaling >= 1.6),
    ),
    row(
      '`ftrl`, VW text ten times over, one run',
      tenfold,
      peer,
      verdict('time a row within 1.3x', tenfold.seconds / 10 <= 1.3 * text.seconds),
      verdict('memory within 10%', tenfold.peakBytes <= 1.1 * text.peakBytes),
    ),
    row(
      'Freshet by default (`auto`), VW text',
      auto,
      peer,
      verdict(
        `${(auto.seconds / text.seconds).toFixed(2)}x the time of \`ftrl\`, of 1.5x`,
        auto.seconds <= 1.5 * text.seconds,
      ),
    ),
  ]);
}
