import { setImmediate } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { CleanupScope } from '../../src/base/cleanup.js';

test('cleanups run in reverse order, and each finishes before the next starts', async () => {
  const scope = new CleanupScope();
  const closed = [];
  scope.onClose(() => closed.push('first'));
  scope.own({ close: () => closed.push('second') });
  scope.onClose(() => setImmediate().then(() => closed.push('third')));
  await scope.close();
  expect(closed).toEqual(['third', 'second', 'first']);
});

test('a cleanup that throws or rejects skips no other', async () => {
  const scope = new CleanupScope();
  const closed = [];
  scope.onClose(() => closed.push('first'));
  scope.onClose(() => Promise.reject(new Error('rejected')));
  scope.onClose(() => closed.push('second'));
  scope.onClose(() => {
    throw new Error('thrown');
  });
  await scope.close();
  expect(closed).toEqual(['second', 'first']);
});

test('own returns its resource, which is closed only once', async () => {
  const scope = new CleanupScope();
  const resource = { close: vi.fn() };
  expect(scope.own(resource)).toBe(resource);
  expect(scope.own(undefined)).toBeUndefined();
  await scope.close();
  await scope.close();
  expect(resource.close).toHaveBeenCalledOnce();
});
