import { expect, test } from 'vitest';
import '../../../../src/app/components.js';
import { Stage } from '../../../../src/records/early-labels.js';
import { EarlyExamples } from '../../../../src/training/solvers/window/early-examples.js';
import { RecordWindow } from '../../../../src/training/solvers/window/record-window.js';
import { WindowFolder } from '../../../../src/training/solvers/window/window-folder.js';
import { modelInProcess, recordsOf } from '../../../models/support.js';
import { scratch } from '../../../support/cli.js';

const COUNT = 400;
const LAYOUT = { format: 'json' };

test('a refit window takes each example once, with a weighted label whose mean is that of the whole window', async () => {
  const { spec } = await modelInProcess({}, recordsOf(['{"label":1,"ad":"a"}', '{"label":0,"ad":"b"}'], LAYOUT));
  const examples = new EarlyExamples(spec, {});
  const window = new RecordWindow(10_000, 1 << 20);
  /** Two examples in five convert, and half of those convert early. */
  async function release(stage, firstOffset, margin) {
    const kept = [...Array(COUNT).keys()];
    const early = {
      seed: 1,
      stages: new Uint8Array(COUNT).fill(stage),
      labels: Float64Array.from(kept, (at) => Number(at % 5 < 1)),
    };
    const labels = Uint8Array.from(kept, (at) => Number(at % 5 < (stage === Stage.early ? 1 : 2)));
    const batch = {
      ...recordsOf(
        kept.map(() => '{"ad":"a"}'),
        LAYOUT,
      ),
      labels,
      early,
      ranges: [{ partition: 't/0', firstRecord: 0 }],
      offsets: Float64Array.from(kept, (at) => firstOffset + at),
      places: new Float64Array(COUNT),
    };
    const scores = Float32Array.from(kept.flatMap((at) => [margin, labels[at], 1]));
    const taken = await examples.take(batch, { counts: {}, kept, scores });
    window.add(taken.records, taken.kept);
    return [taken.counts.examples, taken.counts.positives, taken.kept.length, taken.scores[0]];
  }
  expect(await release(Stage.complete, 0, -1)).toEqual([COUNT, 160, COUNT, -1]);
  expect(await release(Stage.early, COUNT, -2)).toEqual([0, 0, COUNT, undefined]);
  expect(await release(Stage.followUp, COUNT, -3)).toEqual([COUNT, 160, 0, -2]);

  const folder = new WindowFolder(scratch()('window'));
  await folder.save({}, window.chunks);
  const [{ labelValues, labelWeights }] = new RecordWindow(10_000, 1 << 20, (await folder.load()).chunks).snapshot();
  const weights = labelWeights.subarray(COUNT);
  const weighted = weights.reduce((sum, weight, at) => sum + weight * labelValues[COUNT + at], 0);
  expect(weighted / weights.reduce((sum, weight) => sum + weight)).toBeCloseTo(0.4, 1);
});
