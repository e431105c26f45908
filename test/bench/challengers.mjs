// Three linear models from one read, beside three separate runs: whole processes, alternating runs, medians.
import { freshet, megabytes, printTable, rounds, summaryOf, verdict, warm } from './measure.mjs';
import { alternate, FTRL, ROWS, runFreshet, writeClicks } from './speed.mjs';

const ROUNDS = rounds(3);
const MOST_SHARE = 0.8;
const CHALLENGERS = { slow: 'model.optimizer.learningRate=0.03', sparse: 'model.optimizer.l1=1' };

async function runTogether(file) {
  const flags = Object.entries(CHALLENGERS).flatMap(([name, setting]) => ['--set', `challengers.${name}.${setting}`]);
  const run = await freshet('train', warm(file), '--json', ...FTRL, ...flags).ended;
  const { models } = summaryOf(run);
  if (models.some(({ examples }) => examples !== ROWS))
    throw new Error(`A model did not learn every row:\n${run.output}`);
  return { ...run, losses: models.map(({ progressive }) => progressive.logloss) };
}

async function runApart(file) {
  const runs = [await runFreshet(file, ...FTRL)];
  for (const setting of Object.values(CHALLENGERS)) runs.push(await runFreshet(file, '--set', setting));
  return {
    seconds: runs.reduce((sum, { seconds }) => sum + seconds, 0),
    peakBytes: Math.max(...runs.map(({ peakBytes }) => peakBytes)),
    losses: runs.map(({ logloss }) => logloss),
  };
}

export async function challengers(folder) {
  const file = await writeClicks(folder, 'csv');
  const losses = [];
  const contenders = [runApart, runTogether].map((run, at) => async () => {
    const result = await run(file);
    losses[at] = result.losses;
    return result;
  });
  const runs = await alternate(contenders, ROUNDS);
  const shares = runs.map(({ seconds }) => seconds / runs[0].seconds);
  printTable(
    ['three linear models', 'seconds (range)', 'of separate runs', 'log losses', 'peak memory', 'target'],
    runs.map(({ seconds, range, peakBytes }, at) => [
      ['one run each', 'together'][at],
      `${seconds.toFixed(2)} (${range})`,
      shares[at].toFixed(2),
      losses[at].map((loss) => loss.toFixed(4)).join(', '),
      megabytes(peakBytes),
      at === 1 ? verdict(`at most ${MOST_SHARE}`, shares[at] <= MOST_SHARE) : '',
    ]),
  );
}
