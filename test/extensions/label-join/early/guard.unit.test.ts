import { expect, test } from 'vitest';
import '../../../../src/app/components.js';
import { ShadowEvaluation } from '../../../../src/extensions/guard/shadow-evaluation.js';
import { Stage } from '../../../../src/records/early-labels.js';
import { modelInProcess, recordsOf } from '../../../models/support.js';

test.each([
  ['before', 1, undefined],
  ['after', Number.MAX_SAFE_INTEGER, 1],
])('a follow-up that was scored %s the hold began', async (_, scoredAt, weight) => {
  const records = recordsOf(['1 0:1:1', '0 0:2:1']);
  const { spec, store } = await modelInProcess({}, records);
  const shadow = new ShadowEvaluation(spec, { pull: async ([keys]) => [store.pull(keys)] }, {}, 10);
  const batch = { ...records, epoch: 0, early: { stages: Uint8Array.of(Stage.followUp, Stage.early) } };
  await shadow.take(batch)([{ scores: Float32Array.of(0, 1, 1), scoredAt }]);
  // The early row never counts, since its label is not complete.
  expect(shadow.latest()?.snapshot.weight).toBe(weight);
});
