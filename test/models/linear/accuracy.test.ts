import { expect, test } from 'vitest';
import { scratch, succeed, train } from '../../support/cli.js';
import { dataFile, needs } from '../../support/needs.js';
import { IS_SOAK } from '../../support/soak.js';

test.for([
  ['criteo.tsv.gz', 0.486, []],
  ['a9a.train.libsvm.gz', 0.338, []],
  ['bank.csv.gz', 0.283, ['--ignore', 'duration']],
  ['frappe.train.libsvm.gz', 0.365, []],
  ['elec.csv.gz', 0.336, ['--label', 'class']],
])('%s reaches a log loss of %s by default, and 8 workers are within 2%%', async ([name, bound, flags], context) => {
  needs(context, 'data');
  const lossWith = async (workers) =>
    (await train([dataFile(name), '--workers', workers, '--shards', 2, ...flags])).progressive.logloss;
  const two = await lossWith(2);
  expect(two).toBeLessThanOrEqual(bound);
  expect(await lossWith(8)).toBeLessThanOrEqual(1.02 * two);
});

test('many batches in flight do not spoil the model', async () => {
  const folder = scratch();
  await succeed([
    'produce',
    '--simulate',
    '--examples',
    IS_SOAK ? 200_000 : 80_000,
    '--format',
    'csv',
    '--out',
    folder('clicks.csv'),
  ]);
  const lossWith = async (...flags) => (await train([folder('clicks.csv'), ...flags])).progressive.logloss;
  const nearlySerial = await lossWith('--workers', 1, '--set', 'training.batchSize=50');
  expect(await lossWith('--workers', 16, '--shards', 2)).toBeLessThan(1.01 * nearlySerial);
});

test('on TalkingData, whole numbers do as well undeclared as they do declared categorical', async (context) => {
  needs(context, 'data');
  const data = [dataFile('talkingdata.csv.gz'), '--label', 'is_attributed', '--ignore', 'attributed_time'];
  const aucWith = async (...flags) => (await train([...data, '--workers', 1, ...flags])).progressive.auc;
  expect(await aucWith()).toBeGreaterThan((await aucWith('--categorical', 'ip,app,device,os,channel')) - 0.01);
});
