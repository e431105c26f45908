import { cpSync, truncateSync } from 'node:fs';
import { expect, test } from 'vitest';
import '../../../src/app/components.js';
import { countKeys } from '../../../src/learning/model-file.js';
import { SavedProgress } from '../../../src/training/solvers/saved-progress.js';
import { RecordWindow } from '../../../src/training/solvers/window/record-window.js';
import { WindowFolder } from '../../../src/training/solvers/window/window-folder.js';
import { fixture, scratch, start } from '../../support/cli.js';

/* Every later release must read these files as they are. */
const sample = (name) => fixture(`formats/solver/${name}`);

test('a version 1 window restores its records and its position in the stream', async () => {
  const { header, chunks } = await new WindowFolder(sample('refit/window')).load();
  expect(header.read).toMatchObject([{ partition: 'the simulator', startOffset: 0, endOffset: 51 }]);
  const [{ bytes, starts, ends }] = new RecordWindow(100, 1e6, chunks).snapshot();
  const records = Array.from(starts, (from, at) => JSON.parse(Buffer.from(bytes.slice(from, ends[at])).toString()));
  expect(records).toHaveLength(30);
  expect(records.at(-1)).toEqual({ click: 1, f1: '48bc6972', f2: 'ec6c9096', f3: 'e31090ce' });
});

test('a damaged window is refused, with the remedy', async () => {
  const folder = scratch();
  cpSync(sample('refit/window'), folder('window'), { recursive: true });
  truncateSync(folder('window/chunk-1.bin'), 1000);
  await expect(new WindowFolder(folder('window')).load()).rejects.toThrow(/chunk-1.bin is damaged.*Or remove .*window/);
});

test('a refit continues from that window, and serves the model that was saved with it', async () => {
  const folder = scratch();
  cpSync(sample(''), folder(''), { recursive: true });
  const running = start(['run', folder('refit.yaml')]);
  await running.logged(/Refitted on 30 examples/);
  expect(running.stderr).toMatch(/version=30-49e397d3.*Restored a window of 30 examples/s);
  expect((await running.stop()).code).toBe(0);
});

test('the saved passes of a fit are found under their problem, and under no other', async () => {
  const saved = new SavedProgress(sample('fit'), 1000, console);
  const { step, model } = await saved.load('480bcc8ba77c20cc63a48b73');
  expect({ step, ...(await countKeys(model)) }).toEqual({ step: 3, keys: 25, nonzero: 25 });
  expect(await saved.load('0')).toBeUndefined();
});
