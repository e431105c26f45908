import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { failure, interruption } from '../../src/base/errors.js';
import { Backoff, retry } from '../../src/base/retry.js';

beforeEach(() => {
  vi.useFakeTimers();
});
afterEach(() => {
  vi.useRealTimers();
});

const outage = interruption('the shard is down');
const report = () => {};

/** Runs the fake clock until the promise settles, and returns its value or its error. */
async function settled(promise) {
  const result = promise.catch((error) => error);
  await vi.runAllTimersAsync();
  return result;
}

test('retry repeats an interrupted operation, and doubles the delay up to a second', async () => {
  const times = [];
  const operation = async () => {
    times.push(Date.now());
    if (times.length < 9) throw outage;
    return 'done';
  };
  expect(await settled(retry(operation, { timeout: 60_000, report }))).toBe('done');
  expect(times.slice(1).map((time, index) => time - times[index])).toEqual([25, 50, 100, 200, 400, 800, 1000, 1000]);
});

test('retry throws any other error at once, unless the policy calls it retryable', async () => {
  const error = failure('the disk is full');
  const operation = vi.fn().mockRejectedValueOnce(error).mockRejectedValueOnce(error).mockResolvedValue('done');
  expect(await settled(retry(operation, { timeout: 1000, report }))).toBe(error);
  expect(operation).toHaveBeenCalledOnce();
  expect(await settled(retry(operation, { timeout: 1000, report, isRetryable: () => true }))).toBe('done');
});

test('retry reports an outage at first and every 10 s, and throws the last error after the timeout', async () => {
  const reported = vi.fn();
  const start = Date.now();
  expect(await settled(retry(() => Promise.reject(outage), { timeout: 25_000, report: reported }))).toBe(outage);
  expect(reported.mock.calls).toEqual([[outage], [outage], [outage]]);
  expect(Math.floor((Date.now() - start) / 1000)).toBe(25);
});

test('giveUp builds the error that retry throws after the timeout', async () => {
  const giveUp = (error) => failure(`Giving up: ${error.message}`);
  const error = await settled(retry(() => Promise.reject(outage), { timeout: 100, report, giveUp }));
  expect(error.message).toBe('Giving up: the shard is down');
});

test('a signal ends the wait, and retry returns undefined without another attempt', async () => {
  const stop = new AbortController();
  const operation = vi.fn().mockRejectedValue(outage);
  const result = retry(operation, { timeout: 60_000, signal: stop.signal, report });
  await vi.advanceTimersByTimeAsync(10);
  stop.abort();
  expect(await result).toBeUndefined();
  expect(operation).toHaveBeenCalledOnce();
});

test('after a reset, a Backoff allows the next outage the whole timeout', async () => {
  const backoff = new Backoff(20);
  expect(await settled(backoff.wait(undefined, report))).toBe(true);
  expect(await settled(backoff.wait(undefined, report))).toBe(false);
  backoff.reset();
  expect(await settled(backoff.wait(undefined, report))).toBe(true);
});
