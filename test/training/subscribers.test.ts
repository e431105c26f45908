import { first, firstValueFrom, map, Subject } from 'rxjs';
import { expect, test } from 'vitest';
import { parsePipeline } from '../../src/app/settings/parse.js';
import { registerComponents } from '../../src/base/components.js';
import { SILENT_LOG } from '../../src/base/log.js';
import { createRun } from '../../src/training/create-run.js';
import { supervised } from '../../src/training/interfaces/supervised.js';
import { scratch } from '../support/cli.js';
import { checkpointsIn } from './recovery/support.js';

function fail(message) {
  throw new Error(message);
}

test('an exception in a subscriber or its operators is reported, and other subscribers still receive the value', async () => {
  const subject = new Subject();
  const errors = [];
  const values$ = supervised(subject, (error) => errors.push(error.message));
  values$.subscribe(() => fail('plain'));
  values$.pipe(first()).subscribe({ next: () => fail('piped') });
  values$.pipe(map(() => fail('operator'))).subscribe();
  const received = firstValueFrom(values$);
  subject.next(1);
  expect(errors).toEqual(['plain', 'piped', 'operator']);
  expect(await received).toBe(1);
  expect(subject.observed).toBe(false);
});

test('an extension whose subscriber throws fails an endless run, after a last checkpoint and its cleanup', async () => {
  let isClosed = false;
  async function start(run) {
    run.results$.subscribe(() => fail('the subscriber broke'));
    run.onClose(() => {
      isClosed = true;
    });
    return {};
  }
  registerComponents([{ kind: 'extension', name: 'faulty', isEnabled: () => true, start }]);
  const dir = scratch()('state');
  const config = parsePipeline({ source: { simulate: {} }, training: { workers: 1 }, state: { dir } }, 'the test');
  const run = await createRun(config, { stop: new AbortController().signal, log: SILENT_LOG });
  await expect(run.run()).rejects.toThrow('the subscriber broke');
  expect(isClosed).toBe(true);
  expect(checkpointsIn(`${dir}/shard-0`).length).toBeGreaterThan(0);
});
