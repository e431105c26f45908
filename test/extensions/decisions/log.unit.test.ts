import { readFileSync, renameSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SILENT_LOG } from '../../../src/base/log.js';
import { entryOf } from '../../../src/extensions/decisions/log/entry.js';
import { LogFile } from '../../../src/extensions/decisions/log/file.js';
import { LogWriter } from '../../../src/extensions/decisions/log/writer.js';
import { readLoggedDecision } from '../../../src/extensions/decisions/off-policy/logged-decision.js';
import { RepeatFinder } from '../../../src/extensions/decisions/retries/repeat-finder.js';
import { readDecisionEntry } from '../../../src/records/envelopes/decision-entry.js';
import { Rejection } from '../../../src/records/rejection.js';
import { scratch, until } from '../../support/cli.js';

const json = (value) => Buffer.from(JSON.stringify(value, null, 1));

function entryFor(id, candidates, context?) {
  const query = { noun: 'candidates', records: candidates.map(json), context: context && json(context) };
  return entryOf({ id, model: 'ads', query, chances: candidates.map(() => 1 / candidates.length), choice: 0 });
}

test('an entry is one line that gives back its request, whatever the names, and a cut one is only rejected', () => {
  const names = fc.constantFrom('id', 'ts', 'record', 'probability', 'candidates', 'history', 'a"\n');
  const object = fc.dictionary(names, fc.oneof(fc.string(), fc.integer(), fc.array(fc.string())), {
    noNullPrototype: true,
  });
  const property = fc.property(
    fc.string(),
    fc.array(object, { minLength: 1 }),
    object,
    fc.nat(),
    (id, candidates, context, cut) => {
      const entry = entryFor(id, candidates, context);
      expect(entry.includes('\n')).toBe(false);
      expect(JSON.parse(entry)).toMatchObject({
        id,
        context,
        candidates,
        choice: 0,
        probability: 1 / candidates.length,
      });
      expect(readDecisionEntry(entry).id).toBe(id);
      expect(JSON.parse(readDecisionEntry(entry).record)).toEqual({ ...context, ...candidates[0] });
      expect(readLoggedDecision(entry).query.records.map((record) => JSON.parse(record))).toEqual(candidates);
      expect(() => readLoggedDecision(entry.subarray(0, cut % entry.length))).toThrow(Rejection);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test('an entry that is too large for a topic keeps its record, and loses its candidates', () => {
  const entry = entryFor('a', new Array(1000).fill({ text: 'x'.repeat(1000) }));
  expect(entry.length).toBeLessThan(1200);
  expect(JSON.parse(readDecisionEntry(entry).record).text).toHaveLength(1000);
  expect(readLoggedDecision(entry)).toBeUndefined();
});

test('a repeat is an id within the window, wherever reading began', () => {
  const entries = Array.from({ length: 12 }, (_, id) => entryFor(String(id), [{}]));
  const property = fc.property(fc.array(fc.nat(11), { minLength: 40, maxLength: 80 }), fc.nat(30), (ids, first) => {
    const finder = new RepeatFinder(4);
    const found = ids.map((id, place) => place >= first && finder.isRepeat(entries[id], place));
    const expected = ids.map((id, place) => ids.slice(place - 4, place).includes(id));
    expect(found.slice(first + 4)).toEqual(expected.slice(first + 4));
  });
  fc.assert(property, { seed: 1 });
});

function metricsOf(writer) {
  const metrics = {};
  writer.defineMetrics((name, _help, _labels, read) =>
    Object.assign(metrics, { [name.replace('decision_log_', '')]: read() }),
  );
  return metrics;
}

const line = (text) => ({ id: text, text: Buffer.from(text) });

test('while the file cannot be written, the queue is bounded and the losses are counted, and then it catches up', async () => {
  const folder = scratch();
  const writer = new LogWriter(await LogFile.open(folder('logs/log')), SILENT_LOG, {
    queuedBytes: 6,
    stallMs: 5000,
    flushMs: 5000,
  });
  expect(writer.problems()).toEqual([]);
  renameSync(folder('logs'), folder('away'));
  expect(['aa', 'bb', 'cc', 'dd'].map((text) => writer.append(line(text)))).toEqual([true, true, true, false]);
  await until('the failure', () =>
    /3 decisions wait.*ENOENT.*1 decisions were not logged/.test(writer.problems()[0].cause),
  );
  expect(writer.problems()).toMatchObject([{ code: 'decision_log_failing', severity: 'warning' }]);
  expect(metricsOf(writer)).toEqual({ written_total: 0, dropped_total: 1, queued_bytes: 6 });
  folder('away/log', 'half a li');
  renameSync(folder('away'), folder('logs'));
  await writer.close();
  expect(readFileSync(folder('logs/log'), 'utf8')).toBe('half a li\naa\nbb\ncc\n');
  expect(metricsOf(writer)).toEqual({ written_total: 3, dropped_total: 1, queued_bytes: 0 });
});

test('a stop does not wait for ever, and reports what it could not write', async () => {
  const folder = scratch();
  const errors = [];
  const log = { ...SILENT_LOG, error: (message) => errors.push(message) };
  const writer = new LogWriter(await LogFile.open(folder('logs/log')), log, {
    queuedBytes: 100,
    stallMs: 5000,
    flushMs: 30,
  });
  renameSync(folder('logs'), folder('away'));
  writer.append(line('aa'));
  await writer.close();
  expect(errors).toEqual([expect.stringMatching(/^1 decisions could not be written/)]);
  expect(metricsOf(writer).dropped_total).toBe(1);
  await expect(LogFile.open(folder('away'))).rejects.toThrow(/serving.log.file: cannot write/);
});
