// Five expressions, beside a file that already has their results: whole processes with one worker, alternating runs, medians.
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { freshet, printTable, rounds, summaryOf, verdict, warm } from './measure.mjs';
import { alternate } from './speed.mjs';

const ROWS = Number(process.env.BENCH_ROWS ?? 1_000_000);
const ROWS_PER_WRITE = 10_000;
const CATEGORIES = 12;
const MOST_MICROSECONDS = 1;

const DERIVE = {
  share: 'amount / limit',
  size: 'log1p(amount)',
  hour: 'ts.getHours("Asia/Tokyo")',
  abroad: 'country != home',
  risky: 'amount > 500 && country in ["c1", "c2"]',
};

function payment(n) {
  const draw = (salt, bound) => (Math.imul(n ^ (n >>> 7), 0x9e3779b1 + 2 * salt) >>> 8) % bound;
  const categories = Array.from({ length: CATEGORIES }, (_, at) => [`f${at}`, `v${draw(10 + at, 1000)}`]);
  return {
    click: Number(draw(1, 10) === 0),
    amount: draw(2, 100_000) / 100,
    limit: 500 + draw(3, 5000),
    ts: 1_710_000_000 + n,
    country: `c${draw(4, 20)}`,
    home: `c${draw(5, 3)}`,
    ...Object.fromEntries(categories),
  };
}

function withResults(record) {
  const { amount, limit, ts, country, home } = record;
  return {
    ...record,
    share: amount / limit,
    size: Math.log1p(amount),
    hour: (Math.floor(ts / 3600) + 9) % 24,
    abroad: country !== home,
    risky: amount > 500 && ['c1', 'c2'].includes(country),
  };
}

function write(file, recordAt) {
  for (let first = 0; first < ROWS; first += ROWS_PER_WRITE) {
    const lines = Array.from({ length: ROWS_PER_WRITE }, (_, at) => `${JSON.stringify(recordAt(first + at))}\n`);
    appendFileSync(file, lines.join(''));
  }
  return file;
}

async function learn(file, ...flags) {
  const run = await freshet('train', warm(file), '--json', '--workers', 1, ...flags).ended;
  return { ...run, logloss: summaryOf(run).progressive.logloss };
}

export async function expressions(folder) {
  const raw = write(join(folder, 'raw.jsonl'), payment);
  const precomputed = write(join(folder, 'precomputed.jsonl'), (n) => withResults(payment(n)));
  const contenders = {
    'raw, without the five columns': () => learn(raw),
    'five precomputed columns': () => learn(precomputed),
    'five expressions': () => learn(raw, '--set', `input.derive=${JSON.stringify(DERIVE)}`),
  };
  const runs = await alternate(Object.values(contenders), rounds(3));
  const extra = (1e6 * (runs[2].seconds - runs[1].seconds)) / ROWS;
  const target = verdict(`${extra.toFixed(2)} µs a row more, at most ${MOST_MICROSECONDS}`, extra <= MOST_MICROSECONDS);
  printTable(
    ['JSON, one worker', 'seconds (range)', 'log loss', 'target'],
    runs.map(({ seconds, range, logloss }, at) => [
      Object.keys(contenders)[at],
      `${seconds.toFixed(2)} (${range})`,
      logloss.toFixed(4),
      at === 2 ? target : '',
    ]),
  );
}
