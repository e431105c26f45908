import { join } from 'node:path';
import { parsePipeline } from '../../src/app/settings/parse.js';
import { inferSpec } from '../../src/learning/inference/infer.js';
import { createBatch, loadUserCode } from '../../src/learning/model-type.js';
import { optimizerSettings } from '../../src/learning/optimizers/create.js';
import { startingBlocks } from '../../src/models/module/starting-blocks.js';
import { KeyStore } from '../../src/parameter-server/table/key-store.js';
import { mix } from '../../src/records/features/hash.js';
import { Parser } from '../../src/records/parser.js';

export const PERCEPTRON = join(import.meta.dirname, '../../pipelines/perceptron.mjs');

export function recordsOf(lines, layout = { format: 'libffm' }) {
  const starts = new Int32Array(lines.length);
  const ends = new Int32Array(lines.length);
  for (let at = 0, end = -1; at < lines.length; at++) {
    starts[at] = end + 1;
    end = starts[at] + Buffer.byteLength(lines[at]);
    ends[at] = end;
  }
  return { layout, bytes: Buffer.from(`${lines.join('\n')}\n`), count: lines.length, starts, ends };
}

/** One worker and one shard in this thread, with a spec inferred from `sample`. The default optimiser is FTRL. */
export async function modelInProcess(model, sample, input = {}) {
  const config = parsePipeline({ source: { simulate: {} }, model, input }, 'the test');
  await loadUserCode(config.model.module);
  const { spec } = inferSpec(sample, config, {}, false);
  const optimizer = optimizerSettings({ type: 'ftrl', ...config.model.optimizer }, spec);
  const store = new KeyStore(optimizer);
  for (const block of spec.module ? startingBlocks(spec) : []) store.load(block);
  const parser = new Parser(spec, 'learn');
  const batch = createBatch(spec, parser.encoder.rows);
  /** `change` may alter what was pulled. */
  function pull(records, change?) {
    parser.parse(records);
    batch.begin(1);
    const keys = batch.viewKeys(0).slice();
    const pulled = store.pull(keys);
    change?.(pulled);
    batch.receive(0, pulled);
    return { keys, pulled };
  }
  function score(records, change?) {
    pull(records, change);
    return batch.run();
  }
  function learn(records, localPass = !spec.module) {
    const { keys } = pull(records);
    const scores = batch.run(optimizer, 1, localPass);
    const { values, counts } = batch.viewGradients(0);
    store.push(keys, values, counts);
    return scores;
  }
  return { spec, optimizer, store, parser, batch, pull, score, learn };
}

/** Numbers from 0 to 1 that depend on the seed alone. */
export function randomFrom(seed) {
  let state = seed;
  return () => (mix(++state) >>> 0) * 2 ** -32;
}

/** Rows of four fields, the last with two features, whose label depends on the first and on a pair. */
export function linesFor(loss, count, seed = 1) {
  const random = randomFrom(seed << 16);
  const pick = (most) => Math.floor(most * random());
  return Array.from({ length: count }, () => {
    const a = pick(3);
    const b = pick(3);
    const c = pick(5);
    const kind = random() < 0.3 ? (a + b) % 3 : a;
    const label = { softmax: ['red', 'green', 'blue'][kind], squared: 10 + 3 * kind }[loss] ?? Number(kind === 0);
    return `${label} 0:${a}:1 1:${b}:1 2:${c}:${(0.5 + random()).toFixed(2)} 3:${pick(2)}:1 3:${2 + pick(2)}:-0.5`;
  });
}

/**
 * Every online model, and every loss with at least one model. The ranks fill a SIMD vector in part, exactly, and more
 * than once.
 */
export const MODELS = Object.entries({
  linear: { loss: 'logistic' },
  hinge: { loss: 'hinge' },
  'squared hinge': { loss: 'squaredHinge' },
  softmax: { loss: 'softmax' },
  fm: { type: 'fm', loss: 'logistic', rank: 6 },
  'fm for amounts': { type: 'fm', loss: 'squared', rank: 1 },
  mvm: { type: 'mvm', loss: 'logistic' },
  'mvm for amounts': { type: 'mvm', loss: 'squared', rank: 3 },
  ffm: { type: 'ffm', loss: 'logistic', rank: 5 },
  'ffm for amounts': { type: 'ffm', loss: 'squared' },
  deep: { type: 'deep', loss: 'logistic', rank: 6 },
  'deep for amounts': { type: 'deep', loss: 'squared', rank: 8 },
  perceptron: { module: PERCEPTRON, loss: 'softmax', options: { hidden: 6, rate: 0.03 } },
  'perceptron for amounts': { module: PERCEPTRON, loss: 'squared', options: { hidden: 5, rate: 0.03 } },
});
