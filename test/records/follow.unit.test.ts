import { concat, lastValueFrom, of, throwError, toArray } from 'rxjs';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { failure, interruption } from '../../src/base/errors.js';
import { forwardingLog } from '../../src/base/log.js';
import { follow } from '../../src/records/stream/follow.js';

beforeEach(() => {
  vi.useFakeTimers();
});
afterEach(() => {
  vi.useRealTimers();
});

const interrupted = (...items) =>
  concat(
    of(...items),
    throwError(() => interruption('the group is rebalancing')),
  );

/** Follows the attempts on a fake clock. `result` is the emitted items, or the error. */
async function run(attempt, options = {}) {
  const lines = [];
  const log = forwardingLog((line) => lines.push(line));
  const stop = new AbortController().signal;
  const items = follow(attempt, { activity: 'Learning', timeout: 1000, stop, log, ...options });
  const result = lastValueFrom(items.pipe(toArray())).catch((error) => error);
  await vi.runAllTimersAsync();
  return { result: await result, lines };
}

test('it resumes after an interruption, and logs the reason', async () => {
  const attempt = vi.fn().mockReturnValueOnce(interrupted(1, 2)).mockReturnValue(of(3));
  const onInterruption = vi.fn();
  const { result, lines } = await run(attempt, { onInterruption });
  expect(result).toEqual([1, 2, 3]);
  expect(onInterruption.mock.calls).toEqual([['the group is rebalancing']]);
  expect(lines).toEqual([['warn', expect.stringContaining('Learning waits: the group is rebalancing'), undefined]]);
});

test('any other error ends it at once', async () => {
  const error = failure('the disk is full');
  const attempt = vi.fn(() => throwError(() => error));
  expect((await run(attempt)).result).toBe(error);
  expect(attempt).toHaveBeenCalledOnce();
});

test('it gives up after its timeout, and names the remedy', async () => {
  const start = Date.now();
  const { result } = await run(() => interrupted(), { remedy: 'Raise the timeout.' });
  expect(result).toMatchObject({ code: 'failed', message: 'Giving up: the group is rebalancing. Raise the timeout.' });
  expect(Date.now() - start).toBeGreaterThanOrEqual(1000);
});

test('progress restarts the timeout', async () => {
  let attempts = 0;
  const { result } = await run((onProgress) => {
    attempts++;
    if (attempts === 100) return of('done');
    onProgress();
    return interrupted();
  });
  expect(result.at(-1)).toBe('done');
});

test('on a stop, it makes one last attempt to save the state', async () => {
  const attempt = vi.fn().mockReturnValueOnce(interrupted()).mockReturnValue(of('saved'));
  const onUncleanStop = vi.fn();
  expect((await run(attempt, { stop: AbortSignal.abort(), onUncleanStop })).result).toEqual(['saved']);
  expect(onUncleanStop).not.toHaveBeenCalled();
});

test('if the last attempt is interrupted too, it reports an unclean stop and completes', async () => {
  const attempt = vi.fn(() => interrupted());
  const onUncleanStop = vi.fn();
  expect((await run(attempt, { stop: AbortSignal.abort(), onUncleanStop })).result).toEqual([]);
  expect(attempt).toHaveBeenCalledTimes(2);
  expect(onUncleanStop.mock.calls).toEqual([['the group is rebalancing']]);
});

test('with no state to save, a stop needs no further attempt', async () => {
  const attempt = vi.fn(() => interrupted());
  expect((await run(attempt, { stop: AbortSignal.abort() })).result).toEqual([]);
  expect(attempt).toHaveBeenCalledOnce();
});
