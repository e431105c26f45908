import { readFileSync } from 'node:fs';
import { createPipeline, loadModel } from 'freshet';
import { filter, firstValueFrom, from, lastValueFrom, map, range, toArray } from 'rxjs';
import { expect, test } from 'vitest';
import { INPUT, impression, impressions, printed } from '../../serving/support.js';
import { fixture, scratch, weightsOf } from '../../support/cli.js';

const training = { workers: 1 };

test('a replayable source is resumed where the state ends, and its pipeline predicts while it runs', async () => {
  const folder = scratch();
  const settings = { input: INPUT, training, serving: { timeout: '60s' }, state: { dir: folder('state') } };
  const offsets = [];
  const upTo = (end, thenWait) => ({
    name: 'archive',
    async *read(offset, signal) {
      offsets.push(offset);
      for (let n = offset; n < end; n++) yield n === 7 ? '{"click":"maybe"}' : impression(n);
      if (thenWait) await new Promise((resolve) => signal.addEventListener('abort', resolve));
    },
  });
  const first = await createPipeline(settings, { source: upTo(200, true) });
  await expect(first.predict([{}])).rejects.toMatchObject({ code: 'unavailable' });
  const events = lastValueFrom(first.events.pipe(toArray()));
  const running = first.run({ out: folder('first') });
  await firstValueFrom(first.events.pipe(filter(({ examples }) => examples === 199)));
  const live = await first.predict(impressions(4));
  first.stop();
  expect(await running).toMatchObject({ examples: 199, rejected: 1 });
  expect(await (await loadModel(folder('first'))).predict(impressions(4))).toEqual(live);
  expect((await events).filter(({ type }) => type === 'rejected')).toMatchObject([
    { place: 'archive, line 8', reason: 'label' },
  ]);
  expect((await events).findLast(({ type }) => type === 'learned').rolling.auc).toBeGreaterThan(0.9);

  const second = await createPipeline(settings, { source: upTo(300, false) });
  expect(await second.run({ out: folder('second') })).toMatchObject({ examples: 100, rejected: 0 });
  expect(offsets).toEqual([0, 200]);
  expect(Math.max(...[...(await weightsOf(folder('second'))).values()].map(({ count }) => count))).toBe(299);
});

test('VW text is learned from an Observable, and a context goes before each candidate', async () => {
  const out = scratch()('model');
  const lines = Array.from({ length: 100 }, (_, n) => `${n % 2 ? 1 : -1} |user u${n % 5} |ad a${n % 2} price:${n % 9}`);
  await (await createPipeline({ training, input: { crosses: [['user', 'ad']] } }, { source: from(lines) })).run({
    out,
  });
  const model = await loadModel(out);
  const ads = ['|ad a0 price:2', '|ad a1 price:40'];
  expect(await model.predict(ads, '|user u1')).toEqual(
    await printed(
      out,
      ads.map((ad) => `|user u1 ${ad}`),
    ),
  );
  await expect(model.predict([ads[0], { ad: 'a0' }])).rejects.toMatchObject({ code: 'invalid', instance: 1 });
  await expect(model.predict([ads.join('\n')])).rejects.toThrow(/several lines/);
  await expect(model.predict(['a0'], '|user u1')).rejects.toThrow(/start it with "\|"/);
});

test('a table’s rows are scored as text, with or without the label, and as objects', async () => {
  const model = await loadModel(fixture('formats/v1/clicks.model'));
  const [header, ...rows] = readFileSync(fixture('formats/v1/test.csv'), 'utf8').trimEnd().split('\n');
  const expected = readFileSync(fixture('formats/v1/predictions.txt'), 'utf8').trimEnd().split('\n').map(Number);
  const names = header.split(',');
  const forms = [
    (row) => `${row}\r\n`,
    (row) => row.replace(/^[^,]*,/, ''),
    (row) => Object.fromEntries(row.split(',').map((cell, at) => [names[at], cell])),
  ];
  expect(await model.predict(rows.map((row, n) => forms[n % 3](row)))).toEqual(expected);
  await expect(model.predict([rows[0], 'a,b'])).rejects.toMatchObject({ code: 'invalid', instance: 1 });
});

test('failures reach both the promise and the events', async () => {
  await expect(createPipeline({ sorce: {} })).rejects.toThrow(/sorce: unknown setting/);
  await expect(createPipeline({}, { source: 'clicks.csv' })).rejects.toThrow(/expected an iterable/);
  await expect(loadModel(fixture('clicks.csv'))).rejects.toThrow(/does not start as a Freshet model file/);
  const pipeline = await createPipeline(
    { input: INPUT, training },
    {
      source: (function* () {
        yield* impressions(10);
        throw new Error('the cursor was closed');
      })(),
    },
  );
  const ended = expect(lastValueFrom(pipeline.events)).rejects.toThrow(/after 10 records: the cursor was closed/);
  await expect(pipeline.run()).rejects.toThrow(/the cursor was closed/);
  await ended;
});

test('an Observable that runs too far ahead is an error, and not an unbounded queue', async () => {
  const { RecordQueue } = await import('../../../src/app/library/record-queue.js');
  const queue = new RecordQueue(0, () => range(0, 1e9).pipe(map(() => '{}')));
  const { signal } = new AbortController();
  await queue.wait(() => false, signal);
  expect(queue.take()).toHaveLength(100_000);
  await expect(queue.wait(() => false, signal)).rejects.toThrow(/emits faster than its records are learned/);
});
