import { inflateRawSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { SILENT_LOG } from '../../../src/base/log.js';
import { profiledColumns } from '../../../src/extensions/data-health/profile/columns.js';
import { TrainingProfile } from '../../../src/extensions/data-health/profile/training-profile.js';
import { dataStatus } from '../../../src/extensions/data-health/serving/outputs.js';
import { problemOf } from '../../../src/extensions/data-health/serving/problem.js';
import { buildReport } from '../../../src/extensions/data-health/serving/report.js';
import { RequestSampler } from '../../../src/extensions/data-health/serving/request-sampler.js';
import { RequestWindow } from '../../../src/extensions/data-health/serving/request-window.js';
import { hasBacklog } from '../../../src/extensions/data-health/training/backlog.js';
import { Sampler } from '../../../src/extensions/data-health/training/sampler.js';
import { inferSpec } from '../../../src/learning/inference/infer.js';
import { configOf, recordsOf } from '../../records/support.js';
import { orders, withoutLabel } from './support.js';

const STREAM = { time: 0, windowExamples: 1000 };

const asRecords = (rows) =>
  typeof rows[0] === 'string'
    ? recordsOf({ format: 'vw' }, rows)
    : recordsOf(
        { format: 'json' },
        rows.map((row) => JSON.stringify(row)),
      );

/** Profiles rows as a trainer does, and passes the profile through its stored form. */
async function learn(rows, { input = { label: 'bought' }, state = {} } = {}) {
  const { spec } = inferSpec(asRecords(rows.slice(0, 500)), configOf(input), {}, false);
  const built = new TrainingProfile();
  built.state = { isBehind: false, ...state };
  const onPart = (part) => built.add(part);
  const sampler = new Sampler({ expectedRecords: rows.length, isStream: false, log: SILENT_LOG, onPart });
  sampler.use(spec, {});
  sampler.add(sampler.draw(asRecords(rows)));
  await sampler.flush();
  const frame = built.encode();
  return { spec, frame, profile: TrainingProfile.decode(frame) };
}

async function reportOn({ spec, profile }, requests, isRanking = false) {
  const sampler = new RequestSampler(
    () => profile,
    (error) => expect.unreachable(String(error)),
  );
  for (const rows of requests)
    sampler.observe({ spec, records: asRecords(rows), scored: [...rows.keys()], isRanking, unknownFields: new Map() });
  await sampler.settle();
  return buildReport(profiledColumns(spec), profile, sampler);
}

const findingsIn = ({ columns }) =>
  Object.fromEntries(
    columns.flatMap(({ column, difference }) => (difference ? [[column.name, difference.reason]] : [])),
  );
const findings = async (model, rows) => findingsIn(await reportOn(model, [rows]));
const requests = (change?, count = 500) => withoutLabel(orders(2, change)(count));
const rows = orders(1)(2000);
const model = await learn(rows);

describe('figures', () => {
  const shareOf = (list, holds) => list.filter(holds).length / list.length;
  const tables = (a, b, name) => [a, b].map((list) => list.map((row) => row[name]));
  function totalVariation([a, b]) {
    const gaps = [...new Set([...a, ...b])].map(
      (value) => shareOf(a, (x) => x === value) - shareOf(b, (x) => x === value),
    );
    return gaps.reduce((sum, gap) => sum + Math.abs(gap), 0) / 2;
  }
  const kolmogorovSmirnov = ([a, b]) =>
    Math.max(...a.map((edge) => Math.abs(shareOf(a, (x) => x <= edge) - shareOf(b, (x) => x <= edge))));

  test('equal those worked from the rows', async () => {
    const sent = requests(({ price, city }, random) => ({ price: 1.6 * price, city: random() < 0.1 ? 'Bern' : city }));
    const { columns } = dataStatus(await reportOn(model, [sent]), true);
    const { city, price, coupon, trace, at } = Object.fromEntries(columns.map((column) => [column.name, column]));
    const lacksCoupon = (row) => row.coupon === undefined;
    expect(coupon.training.missing).toBeCloseTo(shareOf(rows, lacksCoupon), 10);
    expect(coupon.requests.missing).toBeCloseTo(shareOf(sent, lacksCoupon), 10);
    expect(city.requests.unseen).toBeCloseTo(
      shareOf(sent, (row) => row.city === 'Bern'),
      10,
    );
    expect(city.requests.distance).toBeCloseTo(totalVariation(tables(sent, rows, 'city')), 10);
    expect(city.training.distance).toBeCloseTo(
      totalVariation(tables(rows.slice(1500), rows.slice(0, 1500), 'city')),
      10,
    );
    expect(Math.abs(price.requests.distance - kolmogorovSmirnov(tables(sent, rows, 'price')))).toBeLessThan(0.02);
    expect([city.training.unseen, trace.training.unseen, trace.requests.unseen]).toEqual([0, 1, 1]);
    expect(at.requests).toEqual({ missing: 0 });
  });

  test('of a large input come from a bounded, even sample, which holds no text of a value', async () => {
    const many = orders(3, (_, __, index) => (index >= 15_000 ? { city: null } : {}))(20_000);
    const large = await learn(many);
    const { sampled, columns } = dataStatus(await reportOn(large, []), true);
    expect(Math.abs(sampled.training - 4000)).toBeLessThan(250);
    expect(Math.abs(columns.find(({ name }) => name === 'city').training.missing - 0.25)).toBeLessThan(0.03);
    expect(columns.filter((column) => column.unseenIsUpperBound).map(({ name }) => name)).toContain('trace');
    expect(columns.find(({ name }) => name === 'city').unseenIsUpperBound).toBe(false);
    expect(large.frame.length).toBeLessThan(40_000);
    expect(inflateRawSync(large.frame).toString()).not.toMatch(/Oslo|t3-\d/i);
  });

  test('leave out bad and filtered records', async () => {
    const bad = orders(4, (_, __, index) => [{ price: 'free' }, { bought: 'maybe' }, { city: 'Test' }][index % 3])(90);
    const input = { label: 'bought', filter: 'city != "Test"' };
    expect((await reportOn(await learn([...rows.slice(0, 600), ...bad], { input }), [])).sampled.training).toBe(600);
  });

  test('of a model without a profile are only the missing rates of requests', async () => {
    const report = await reportOn({ spec: model.spec }, [requests(() => ({ city: null }))]);
    expect(report.columns.find(({ column }) => column.name === 'city').requests).toEqual({ missing: 1 });
    expect(problemOf(report)).toBeUndefined();
  });
});

describe('requests differ', () => {
  test.for([
    ['a leaked column', () => ({ price: undefined }), { price: 'absent' }],
    [
      'a leaked column that is sent as a placeholder',
      () => ({ price: 'NaN', city: '' }),
      { price: 'absent', city: 'absent' },
    ],
    ['a leaked column that is sent as zero', () => ({ price: 0 }), { price: 'zero' }],
    ['a sparse column that is gone', () => ({ coupon: undefined }), { coupon: 'absent' }],
    ['a time that is gone', () => ({ at: undefined }), { at: 'absent' }],
    ['a column that some callers lack', (_, random) => (random() < 0.4 ? { item: null } : {}), { item: 'missing' }],
    ['a column that training mostly lacks', () => ({ coupon: 'c1' }), { coupon: 'filled' }],
    ['cents for dollars', ({ price }) => ({ price: 100 * price }), { price: 'range' }],
    ['thousands for units', ({ price }) => ({ price: price / 1000 }), { price: 'range' }],
    ['pounds for kilograms', ({ weight }) => ({ weight: 2.2 * weight }), { weight: 'range' }],
    ['another sign', ({ price }) => ({ price: -price }), { price: 'range' }],
    [
      'another spelling',
      ({ city, item }) => ({ city: city.toUpperCase(), item: `x${item}` }),
      { city: 'unseen', item: 'unseen' },
    ],
    ['another spelling of one common value', ({ city }) => ({ city: city.replace('Oslo', 'OSL') }), { city: 'unseen' }],
  ])('with %s', async ([, change, expected]) => {
    expect(await findings(model, requests(change))).toEqual(expected);
  });

  test('in a derived column, whose inputs the cause names', async () => {
    const input = { label: 'bought', ignore: ['price'], derive: { dear: 'price > 20', half: 'price / 2.0' } };
    const report = await reportOn(await learn(rows, { input }), [requests(() => ({ price: undefined }))]);
    expect(findingsIn(report)).toEqual({ dear: 'absent', half: 'absent' });
    expect(problemOf(report).cause).toContain(
      '"half", which is computed from "price", has a value in 0% of requests, and in 100% of training records.',
    );
  });

  test('in a namespace', async () => {
    const line = ({ bought, city, price, item }) => `${bought} |u ${city} |n price:${price} |i ${item}`;
    const text = await learn(rows.map(line), { input: {} });
    const sent = orders(2)(500);
    expect(await findings(text, sent.map(line))).toEqual({});
    const changed = sent.map(({ city, price, item }) => `|user ${city} |n price:${100 * price} |i x${item}`);
    expect(await findings(text, changed)).toEqual({ u: 'absent', n: 'range', i: 'unseen' });
  });

  test('once a stream has changed its unit and requests have not, though not once both have', async () => {
    const cents = ({ price }) => ({ price: 100 * price });
    const stream = await learn([...rows, ...orders(5, cents)(1000)], { state: { stream: STREAM } });
    expect(await findings(stream, requests())).toEqual({ price: 'range' });
    expect(await findings(stream, requests(cents))).toEqual({});
  });
});

describe('requests do not differ', () => {
  test.for([
    ['new ids and later times', undefined],
    ['the requests of one region', () => ({ city: 'Graz' })],
    [
      'slow drift',
      ({ price, weight, item }, random) => ({
        price: 1.8 * price,
        weight: weight + 10,
        item: random() < 0.2 ? 'new' : item,
      }),
    ],
    ['spellings that the model takes as one', ({ price }) => ({ price: `$${price}` })],
  ])('with %s', async ([, change]) => {
    expect(await findings(model, requests(change))).toEqual({});
  });

  test('while either sample is small, or the trainer is behind', async () => {
    const broken = () => ({ price: undefined, city: 'x' });
    expect(await findings(model, requests(broken, 150))).toEqual({});
    expect(await findings(await learn(rows.slice(0, 150)), requests(broken))).toEqual({});
    expect(await findings(await learn(rows, { state: { isBehind: true } }), requests(broken))).toEqual({});
  });

  test('in parts of the calendar, counters and sessions', async () => {
    const moving = (start) => (_, __, index) => ({
      hour: start ? 23 : 8 + (index % 4),
      month: start ? 'jun' : 'may',
      serial: start + index + 0.5,
      visit: `v${Math.floor((start + index) / 10)}`,
    });
    const input = { label: 'bought', derive: { nth: 'timestamp(at).getDayOfYear()' } };
    const learned = await learn(orders(1, moving(0))(2000), { input });
    expect(await findings(learned, requests(moving(5000)))).toEqual({});
  });

  test('from training whose negatives were down-sampled', async () => {
    const withRate = (rate) => (order, random) => {
      const bought = Number(random() < rate);
      return {
        bought,
        price: order.price * (bought ? 50 : 1),
        coupon: random() < (bought ? 0.05 : 0.95) ? undefined : 'c1',
      };
    };
    expect(await findings(await learn(orders(1, withRate(0.6))(2000)), requests(withRate(0.005)))).toEqual({});
  });

  test.for([true, false])(
    'in candidates unlike the chosen ones, unless all are wrong (as candidates: %s)',
    async (isRanking) => {
      const unlike = ({ price }, random, index) => ({
        city: ['Oslo', 'Lima', 'Kyiv'][Math.floor(index / 10) % 3],
        item: `i${Math.floor(2000 * random())}`,
        price: price / 12,
        weight: random() < 0.7 ? undefined : 70,
      });
      const slates = (change) => {
        const next = orders(2, change);
        return Array.from({ length: 70 }, () => withoutLabel(next(10)));
      };
      expect(findingsIn(await reportOn(model, slates(unlike), isRanking))).toEqual({});
      const broken = slates((...order) => ({ ...unlike(...order), weight: undefined }));
      expect(findingsIn(await reportOn(model, broken, isRanking))).toEqual({ weight: 'absent' });
      expect(
        findingsIn(
          await reportOn(model, [broken.slice(0, 1).flatMap((slate) => Array(30).fill(slate).flat())], isRanking),
        ),
      ).toEqual({});
    },
  );
});

test('the window of requests is bounded in records and in age', () => {
  const window = new RequestWindow();
  for (let request = 0; request < 100; request++) window.add({ sampled: 50, records: 50, columns: new Map() }, [], 0);
  expect(window.sampled).toBe(1000);
  window.expire(3 * 3_600_000);
  expect(window.sampled).toBe(0);
});

test('the earlier records of a stream count half after a day', async () => {
  const { profile } = await learn(rows, { state: { stream: STREAM } });
  const part = () => ({ ...profile.recent[0], sampled: 1000, records: 500 });
  profile.add(part());
  expect(profile.earlier.records).toBe(2000);
  profile.state.stream = { ...STREAM, time: 86_400_000 };
  profile.add(part());
  expect(profile.earlier.records).toBe(2000 / 2 + 500);
});

test('a backlog is many records that can be read, and not those that wait for labels', () => {
  const isBehind = (backlog, partitions, problems = []) =>
    hasBacklog({
      source: { backlog: () => backlog, partitionsWithBacklog: () => partitions },
      totals: { examplesPerSecond: () => 10_000 },
      problems: () => problems,
    });
  expect([isBehind(1e6, ['a']), isBehind(0, [], [{ code: 'backfilling' }])]).toEqual([true, true]);
  expect([isBehind(15_000, ['a']), isBehind(1e6, [])]).toEqual([false, false]);
});
