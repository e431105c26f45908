import fc from 'fast-check';
import { expect, test } from 'vitest';
import { withoutTotals } from '../../../src/connectors/files/totals-row.js';
import { Framer } from '../../../src/records/formats/framing.js';
import { END_OF_PARTITION, position } from '../../../src/records/stream/ranges.js';
import { read, seeded } from '../../records/support.js';
import { scratch } from '../../support/cli.js';

function table(count) {
  const random = seeded(count);
  const rows = Array.from({ length: count }, (_, row) => ({
    zone: ['N', 'S', 'W'][row % 3],
    area: 20 + Math.floor(random() * 180),
    price: Math.round(5000 + random() * 90_000) / 100,
  }));
  const sum = (name) => rows.reduce((total, row) => total + row[name], 0);
  return {
    body: rows.map(({ zone, area, price }) => `${zone},${area},${price}\n`).join(''),
    area: sum('area'),
    price: sum('price').toFixed(2),
  };
}

const HEADER = 'zone,area,price\n';
const readTable = (text) => read(scratch()('data.csv', text), { label: 'price' }, { model: { loss: 'squared' } });

const FOOTERS = [
  ['a word', ({ area, price }) => `Total,${area},${price}\n`],
  ['no word', ({ area, price }) => `,${area},${price}\n`],
  ['an unknown word', ({ area, price }) => `Kokku,${area},${price}\n`],
  ['one sum', ({ price }) => `,,${price}\n`],
  ['a word in a column of amounts', ({ price }) => `,Gesamt:,${price}\n`],
  ['a rounded sum with marks', ({ price }) => `合計,,"$${Math.round(price).toLocaleString('en')}"\n`],
  ['a sum of more rows than were exported', ({ area, price }) => `Итого,${9 * area},${9 * price}\n`],
  ['averages', ({ area, price }, count) => `Average,${(area / count).toFixed(1)},${(price / count).toFixed(2)}\n`],
  ['more below', ({ area, price }) => `,,\nTotal,${area},${price}\nMax,199,950\n,,\nSource: sales\n,,\n`],
];

test.for(FOOTERS.flatMap(([title, footer]) => [12, 1100].map((count) => [title, count, footer])))(
  'totals with %s below %i rows are no record',
  async ([, count, footer]) => {
    const made = table(count);
    const clean = await readTable(HEADER + made.body);
    const { rows, spec, rejected, log } = await readTable(HEADER + made.body + footer(made, count));
    expect(log).toContainEqual(expect.stringMatching(/last row of .* looks like totals/));
    expect({ rows, spec, rejected }).toEqual({ rows: clean.rows, spec: clean.spec, rejected: [] });
  },
);

test('totals are no record although a column repeats its constant value there', async () => {
  expect((await readTable('shop,currency,price\na,EUR,3\nb,EUR,5\nTotal,EUR,8\n')).count).toBe(2);
});

test.for([
  ['units', () => ',m²,EUR\n'],
  ['one unit', () => '-,-,[EUR]\n'],
  ['descriptions and units', () => 'Part of town,Floor space,Asking price\n,m2,$\n'],
  ['totals', ({ area, price }) => `All,${area},${price}\n`],
])('%s below the header are no record, in training or in prediction', async ([, top]) => {
  const made = table(60);
  const clean = await readTable(HEADER + made.body);
  const path = scratch()('data.csv', HEADER + top(made) + made.body);
  const { rows, spec } = await read(path, { label: 'price' }, { model: { loss: 'squared' } });
  expect({ rows, spec }).toEqual({ rows: clean.rows, spec: clean.spec });
  expect(await read(path, {}, { spec })).toMatchObject({ count: 60, rejected: [] });
});

test.for([
  ['a shop named Total', '', 'Total,80,410.5\n'],
  ['an outlier', '', 'N,90000,9000000\n'],
  ['an outlier of an unseen category', '', 'E,70,9000000\n'],
  ['a row with gaps', '', ',,410.5\n'],
  ['a name that is also a statistic', '', 'Max,,410.5\n'],
  ['totals that a record follows', '', 'Total,9000,90000\nN,70,410.5\n'],
  ['a first row with a bad cell', 'N,unknown,n/k\n', ''],
  ['a first row with one odd cell', 'E,unknown,\n', ''],
])('%s is a record', async ([, top, bottom]) => {
  const text = HEADER + top + table(60).body + bottom;
  const { count, rejected } = await readTable(text);
  expect(count + rejected.length).toBe(text.split('\n').length - 2);
});

/** Cuts a table's text into pieces at these places, and returns the rows that remain. */
async function rowsKept(text, cuts) {
  async function* pieces() {
    const framer = new Framer({ kind: 'lines', delimiter: ',' }, 1000);
    const layout = { format: 'csv', columns: ['zone', 'area', 'price'] };
    let from = 0;
    for (const to of [...cuts.toSorted((a, b) => a - b), text.length, undefined]) {
      const start = position(framer.offset);
      framer.push(Buffer.from(text.slice(from, to)), to === undefined);
      const end = to === undefined ? END_OF_PARTITION : position(framer.offset);
      if (end > start) yield { layout, bytes: framer.bytes.data, spans: framer.spans, start, end };
      from = to;
    }
  }
  const rows = [];
  let reached = 0n;
  for await (const { bytes, spans, start, end } of withoutTotals(pieces(), () => {})) {
    expect(start).toBe(reached);
    reached = end;
    for (let row = 0; row < spans.count; row++)
      rows.push(`${Buffer.from(bytes.subarray(spans.starts[row], spans.ends[row]))}\n`);
  }
  expect(reached).toBe(END_OF_PARTITION);
  return rows.join('');
}

test('the same rows are left out wherever the chunks end, and the positions have no gap', async () => {
  const made = table(50);
  const footer = FOOTERS.at(-1)[1](made).replace(',,\n', '');
  const property = fc.asyncProperty(fc.array(fc.nat(120), { maxLength: 8 }), fc.boolean(), async (fromEnd, isLast) => {
    const text = made.body + footer + (isLast ? '' : 'N,70,410.5\n');
    const cuts = fromEnd.map((bytes) => text.length - bytes);
    expect(await rowsKept(text, cuts)).toBe(isLast ? made.body : text);
  });
  await fc.assert(property, { seed: 19, numRuns: 60 });
});

test('the last row of a small table of counts is never taken for totals', async () => {
  const random = seeded(5);
  for (let round = 0; round < 400; round++) {
    const cell = () => Math.floor(random() ** 2 * 8);
    const text = Array.from({ length: 2 + (round % 12) }, () => `${'NS'[cell() % 2]},${cell()},${cell()}\n`).join('');
    expect(await rowsKept(text, [])).toBe(text);
  }
});
