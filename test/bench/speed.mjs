// The linear model on files beside Vowpal Wabbit and River: whole processes, alternating runs, medians.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { installBenchPeers, installPeers, PYTHON } from '../support/peers.mjs';
import { CLI, freshet, launch, median, megabytes, printTable, rounds, summaryOf, verdict, warm } from './measure.mjs';
import { SHAPES, SPEED_ROWS, writeClicks as writeSimulated } from './shapes.mjs';

export { SPEED_ROWS };
/** Of the comparisons among our own models. */
export const ROWS = 1_000_000;
/** The targets against Vowpal Wabbit's FTRL are for the same optimiser. */
export const FTRL = ['--set', 'model.optimizer.type=ftrl'];
const RIVER_ROWS = 50_000;

export const writeClicks = (folder, format, rows = ROWS) => writeSimulated(folder, format, rows);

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

const train = (paths, ...flags) =>
  learned(SPEED_ROWS * paths.length, freshet('train', ...paths.map(warm), '--json', ...flags));

/** Returns the table's rows for one shape. A shape without a target runs once. */
async function compare({ title, target, defaultTarget, flags = [], vwFlags = [] }, { file, vwFile }) {
  const [peer, ftrl, auto] = await alternate(
    [() => runVw(vwFile, ...vwFlags), () => train([file], ...flags, ...FTRL), () => train([file], ...flags)],
    rounds(target ? 3 : 1),
  );
  const slowdown = auto.seconds / ftrl.seconds;
  const autoTargets = [verdict(`${slowdown.toFixed(2)}x the time of \`ftrl\`, of 1.5x`, slowdown <= 1.5)];
  if (defaultTarget) autoTargets.push(timesVw(defaultTarget, auto, peer));
  return [
    row(`**${title}**: Vowpal Wabbit`, peer, peer),
    row('Freshet `ftrl`', ftrl, peer, ...(target ? [timesVw(target, ftrl, peer)] : [])),
    row('Freshet by default (`auto`)', auto, peer, ...autoTargets),
  ];
}

/** Each shape beside VW's `--ftrl -b 24`. BENCH_SHAPES may list some of them, with commas. */
export async function files(folder) {
  installPeers();
  const table = [];
  for (const name of process.env.BENCH_SHAPES?.split(',') ?? Object.keys(SHAPES)) {
    const shape = SHAPES[name];
    if (shape.needsData && !process.env.FRESHET_DATA) {
      console.log(`Skipped "${shape.title}", which needs the public data sets. Set FRESHET_DATA.`);
      continue;
    }
    const written = await shape.write(folder, SPEED_ROWS);
    table.push(...(await compare(shape, written)));
    if (written.file !== written.vwFile) rmSync(written.file);
  }
  printTable(HEADING, table);
}

/** The categorical fields again, once each: in other formats, on one core, at ten times the rows, and beside River. */
export async function scaling(folder) {
  installPeers();
  installBenchPeers('river');
  const [vw, csv, json] = await Promise.all(
    ['vw', 'csv', 'json'].map((format) => writeClicks(folder, format, SPEED_ROWS)),
  );
  const onOneCore = () =>
    learned(
      SPEED_ROWS,
      launch('taskset', ['-c', 0, process.execPath, CLI, 'train', warm(vw), '--workers', 1, '--json', ...FTRL]),
    );
  // VW's default rate is far too low for these rows, and would make any loss look good.
  const tunedVw = () => runVw(vw, '--ftrl_alpha', 0.1, '--ftrl_beta', 1);
  const [peer, text, table, objects, pinned] = await alternate(
    [tunedVw, ...[vw, csv, json].map((file) => () => train([file], ...FTRL)), onOneCore],
    rounds(1),
  );
  // The same keys ten times over, so that any growth in memory would be the rows'.
  const tenfold = { ...(await train(Array(10).fill(vw), ...FTRL)), rows: 10 * SPEED_ROWS, logloss: undefined };
  const river = { ...(await runRiver(csv)), rows: RIVER_ROWS };
  const speedup = pinned.seconds / text.seconds;
  printTable(HEADING, [
    row('Vowpal Wabbit, `--ftrl -b 24 --ftrl_alpha 0.1 --ftrl_beta 1`', peer, peer),
    row(`River, FTRL on the first ${RIVER_ROWS.toLocaleString('en')} rows`, river, peer),
    row(
      'Freshet `ftrl`, VW text',
      text,
      peer,
      verdict('loss within 0.3%', text.logloss <= 1.003 * peer.logloss),
      verdict('300 MB', text.peakBytes < 300 * 2 ** 20),
    ),
    row('Freshet `ftrl`, CSV', table, peer, timesVw(3, table, peer)),
    row('Freshet `ftrl`, JSON Lines', objects, peer, timesVw(2, objects, peer)),
    row(
      '`ftrl`, VW text, one worker on one core',
      pinned,
      peer,
      verdict(`two are ${speedup.toFixed(2)}x, of 1.6x`, speedup >= 1.6),
    ),
    row(
      '`ftrl`, VW text ten times over',
      tenfold,
      peer,
      verdict('time a row within 1.3x', tenfold.seconds / 10 <= 1.3 * text.seconds),
      verdict('memory within 10%', tenfold.peakBytes <= 1.1 * text.peakBytes),
    ),
  ]);
}
