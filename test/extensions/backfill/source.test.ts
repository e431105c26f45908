// The source alone, on a real broker. A table of positions stands where a run has its shards.
import { rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { forwardingLog, SILENT_LOG } from '../../../src/base/log.js';
import { describeColumns } from '../../../src/learning/inference/infer.js';
import { loadDecoders } from '../../../src/records/decoders.js';
import { position } from '../../../src/records/stream/ranges.js';
import { positionOf } from '../../../src/records/stream/source.js';
import { openSource } from '../../../src/training/input/open-source.js';
import { infer } from '../../../src/training/negotiation/spec.js';
import { scratch } from '../../support/cli.js';
import { connect } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { csvOf, eventOf, isoOf, messagesOf, pipelineOf, range, topicOf } from './support.js';

/** Reads until the event `last` or an error. `state` carries the positions from one call to the next. */
async function read(settings, last, state = new Map()) {
  const config = parsePipeline(settings, 'test');
  const result = { events: [], rejected: [], warnings: [], error: undefined, state };
  const log = forwardingLog(([level, message]) => level === 'warn' && result.warnings.push(message));
  const source = await openSource(config, undefined, log);
  const stop = new AbortController();
  const layout = { format: 'json' };
  // A known layout saves the second that sampling waits for more records.
  const feed = config.input.columns ? undefined : layout;
  const reading = {
    spec: { layout, feed, columns: [], declared: { ...config.input }, limits: config.input.limits },
    signal: stop.signal,
    stored: async () => [...state.values()].map(({ partition }) => partition),
    reject: async (record) => void result.rejected.push(record),
    resume: async (partitions) =>
      partitions.map((partition) => {
        if (!state.has(partition.name)) state.set(partition.name, { partition, at: position(partition.origin) });
        return state.get(partition.name).at;
      }),
  };
  try {
    for await (const { partition, provenance, bytes, spans, end } of source.read(reading)) {
      const held = state.get(partition);
      for (let row = 0; row < spans.count; row++) {
        if (positionOf(provenance, spans.offsets[row], spans.places[row]) < held.at) continue;
        const text = Buffer.from(bytes.subarray(spans.starts[row], spans.ends[row])).toString();
        result.events.push(Number(/\be(\d+)/.exec(text)?.[1]));
      }
      if (end > held.at) held.at = end;
      if (result.events.includes(last)) stop.abort();
    }
  } catch (error) {
    result.error = error.message;
  } finally {
    await source.close();
  }
  return { ...result, figures: source.backfill.figures };
}

const removeBefore = (kafka, topic, offset) =>
  kafka.admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: String(offset) }] });

test('retention that has passed until is refused before anything is learned, and a later until then works', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const file = scratch()('all.csv', csvOf(range(0, 900)));
  const topic = await topicOf(kafka, messagesOf(range(0, 1000)));
  await removeBefore(kafka, topic, 600);

  const refused = await read(pipelineOf(kafka, topic, file, 500), 999);
  expect(refused.error).toMatch(/retention has passed source.backfill.until.*offsets before 600.*onGap/);
  expect(refused.events).toEqual([]);
  expect((await read(pipelineOf(kafka, topic, file, 700), 999, refused.state)).events).toEqual(range(0, 1000));

  const skipped = await read(pipelineOf(kafka, topic, file, 500, { kafka: { onGap: 'skip' } }), 999);
  expect(skipped.events).toEqual([...range(0, 500), ...range(600, 1000)]);
  expect(skipped.warnings).toEqual([expect.stringMatching(/retention has passed/)]);
  expect(skipped.figures.gaps).toHaveLength(1);
});

test('retention during the first phase is a gap only if it passes until', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const topic = await topicOf(kafka, messagesOf(range(0, 1000)));
  const settings = pipelineOf(kafka, topic, scratch()('all.csv', csvOf(range(0, 500))), 500);
  const [first, second] = [await read(settings, 0), await read(settings, 0)];
  await removeBefore(kafka, topic, 400);
  expect([...first.events, ...(await read(settings, 999, first.state)).events]).toEqual(range(0, 1000));
  await removeBefore(kafka, topic, 550);
  expect((await read(settings, 999, second.state)).error).toMatch(/retention has passed/);
});

test('files that end early stop the handover, also after a restart, until the missing file is added', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  folder('1.csv', csvOf(range(0, 400)));
  const settings = pipelineOf(kafka, await topicOf(kafka, messagesOf(range(300, 1000))), folder('*.csv'), 500);
  const { events, error, state } = await read(settings, 999);
  expect(error).toMatch(/files end at 2024-03-01T00:06:39Z, well before.*one of 2024-03-01T00:06:40Z/);
  expect((await read(settings, 999, state)).error).toBe(error);
  folder('2.csv', csvOf(range(400, 600)));
  expect([...events, ...(await read(settings, 999, state)).events]).toEqual(range(0, 1000));
});

test('a gap that neither side can confirm is a warning', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const topic = await topicOf(kafka, messagesOf(range(500, 600)));
  const { events, warnings } = await read(pipelineOf(kafka, topic, scratch()('a.csv', csvOf(range(0, 400))), 500), 599);
  expect(events).toEqual([...range(0, 400), ...range(500, 600)]);
  expect(warnings).toEqual([expect.stringMatching(/files end at .* so there may be a gap/)]);
});

test('a file that is removed or edited in mid-backfill, another until, and an older state are refused', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  for (const part of [0, 1, 2]) folder(`${part}.csv`, csvOf(range(100 * part, 100 * part + 100)));
  const topic = await topicOf(kafka, messagesOf(range(250, 400)));
  const settings = pipelineOf(kafka, topic, folder('*.csv'), 300);
  const { state } = await read(settings, 0);
  const errorWith = async (changed, held = state) => (await read(changed, 399, held)).error;

  expect(await errorWith(pipelineOf(kafka, topic, folder('*.csv'), 280))).toMatch(/missed or learned twice/);
  expect(await errorWith(settings, new Map([...state].slice(1)))).toMatch(/already learned from .* without a backfill/);
  rmSync(folder('1.csv'));
  expect(await errorWith(settings)).toMatch(/1.csv has left source.backfill.files before it was learned/);
  folder('0.csv', csvOf(range(1, 100)));
  expect(await errorWith(settings)).toMatch(/0.csv is not the data that was learned from.*Put the earlier file back/);
});

test('records without a clear time come from the topic only, and a side that has no times is refused', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const file = folder('a.csv', `${csvOf(range(0, 100))},e900,1\n0,e901,1\n03/02/2024,e902,1\n`);
  const undated = JSON.stringify({ ...eventOf(900), ts: null });
  const topic = await topicOf(kafka, [undated, ...messagesOf(range(50, 150))]);
  const { events, rejected, warnings, figures } = await read(pipelineOf(kafka, topic, file, 100), 149);
  expect(events).toEqual([...range(0, 100), 900, ...range(100, 150)]);
  expect(rejected.map(({ at }) => at.line)).toEqual([102, 103, 104]);
  expect(warnings).toEqual([expect.stringMatching(/offset 0 is learned from the topic, although .* no clear time/)]);
  expect(figures).toMatchObject({ undated: { files: 3, topic: 1 }, leftOut: { files: 0, topic: 50 } });

  const errorOf = async (name, path) => (await read(pipelineOf(kafka, name, path, 100), 149)).error;
  const renamed = messagesOf(range(50, 150), 1, ({ ts, ...rest }) => JSON.stringify({ ...rest, tss: ts }));
  expect(await errorOf(await topicOf(kafka, renamed), file)).toMatch(/topic’s oldest 100 .* Did you mean "tss"/);
  expect(await errorOf(topic, folder('b.csv', csvOf(range(0, 100)).replace('ts', 'at')))).toMatch(/none of the files’/);
  const mixed = csvOf(range(0, 100)).replace(/^\S+:[1-3]\d.000Z/gm, 'yesterday');
  expect(await errorOf(topic, folder('c.csv', mixed))).toMatch(/cannot be dated, which is more than 10%/);
});

test('records that the user’s filter drops need no time, and are no sign of a gap', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const input = { module: folder('filter.mjs', "export const filter = ({ event }) => event !== 'ping';") };
  const file = folder('a.csv', csvOf(range(0, 90)) + ',ping,0\n'.repeat(50));
  const ping = JSON.stringify({ ...eventOf(95), event: 'ping' });
  const topic = await topicOf(kafka, [...messagesOf(range(50, 90)), ping, ...messagesOf(range(100, 150))]);
  const { events, ...rest } = await read(pipelineOf(kafka, topic, file, 100, { input }), 149);
  expect(events.filter(Number.isFinite)).toEqual([...range(0, 90), ...range(100, 150)]);
  expect(rest).toMatchObject({ error: undefined, rejected: [], warnings: [] });
});

test('files without a header are read with the columns of a topic of CSV, whose values hold several rows', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const rows = (first, end) =>
    range(first, end)
      .map((n) => `${isoOf(n)};e${n};${n % 2}`)
      .join('\n');
  const topic = await topicOf(kafka, [rows(50, 120), rows(120, 150)]);
  const input = { columns: ['ts', 'event', 'click'] };
  const { events, error } = await read(pipelineOf(kafka, topic, scratch()('dump', rows(0, 130)), 100, { input }), 149);
  expect(error).toBeUndefined();
  expect(events).toEqual(range(0, 150));
});

test('Parquet files are read without their ignored columns, and a folder’s column that the topic lacks is not learned', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const topic = await topicOf(kafka, [{ value: '{"click":1,"seen":"2024-03-05T00:00:00Z","price":2.5}' }]);
  const settings = kafka.pipeline(topic, { input: { label: 'click', ignore: ['basket'] } });
  settings.source.backfill = { files: resolve('fixtures/parquet/clicks'), time: 'seen', until: '2024-03-04T00:00:00Z' };
  const config = parsePipeline(settings, 'test');
  const stop = new AbortController();
  const { signal } = stop;
  const source = await openSource(config, undefined, SILENT_LOG);
  try {
    const decoders = await loadDecoders(config.input, SILENT_LOG);
    const { spec } = await infer({ config, source, decoders, log: SILENT_LOG }, signal);
    expect(describeColumns(spec).get('ignored')).toEqual(['basket.sku', 'day', 'basket.sizes']);
    const resume = async (partitions) => partitions.map(({ origin }) => position(origin));
    const pieces = source.read({ spec, signal, resume, reject: async () => {} })[Symbol.asyncIterator]();
    const rows = Buffer.from((await pieces.next()).value.bytes).toString();
    expect(rows).toContain('"price"');
    expect(rows).not.toContain('"basket"');
  } finally {
    stop.abort();
    await source.close();
  }
});
