// One batch of multinomial logistic regression. In a pull or a push, class 0 is a key's head and each other class is a
// group.
import { addAt, clampLanes, clear, copyHeadOut, finite, padded } from '../../../learning/assembly/groups';
import {
  floatAt,
  ids,
  intAt,
  labels,
  logits,
  order,
  partials,
  setFloat,
  starts,
  sums,
  values,
  weights,
  wideValues,
  work,
} from '../../../records/assembly/memory';

// A key's home in `work` has five arrays indexed by class: weights as pulled, local weights, damping accumulators,
// gradients and squared gradients.
const ARRAYS: usize = 5;
/** Where the linear model counts a key's rows. */
const COUNT: usize = sums + 12;

function wireOf(key: usize, classIndex: usize): usize {
  return classIndex === 0 ? key : key + 4 + (classIndex << 3);
}

/** Copies each key's pulled weights and accumulators to its home. */
export function spreadClasses(size: usize, classes: usize): void {
  const span = padded(classes);
  memory.fill(work, 0, (size + 1) * ARRAYS * span);
  for (let place: usize = 0; place < size; place++) {
    const home = work + load<usize>(place << 2, order) * ARRAYS * span;
    for (let classIndex: usize = 0; classIndex < classes; classIndex++) {
      const wire = inline.always(wireOf(wideValues + place * (4 + 8 * classes), classIndex));
      const at = home + (classIndex << 2);
      store<f32>(at, load<f32>(wire));
      store<f32>(at + span, load<f32>(wire));
      store<f32>(at + 2 * span, load<f32>(wire, 4));
    }
  }
}

/** Writes the push. Call it after `gather`, which supplies the largest values and the counts. */
export function collectClasses(size: usize, classes: usize): void {
  const span = padded(classes);
  for (let place: usize = 0; place < size; place++) {
    const home = work + load<usize>(place << 2, order) * ARRAYS * span;
    const key = wideValues + place * (4 + 8 * classes);
    inline.always(copyHeadOut(place, key));
    for (let classIndex: usize = 0; classIndex < classes; classIndex++) {
      const wire = inline.always(wireOf(key, classIndex));
      const at = home + (classIndex << 2);
      store<f32>(wire, max<f32>(-1e15, min<f32>(1e15, load<f32>(at + 3 * span))));
      store<f32>(wire, min<f32>(1e30, load<f32>(at + 4 * span)), 4);
    }
  }
}

/** Puts a row's logits in `partials`. `copy` is 0 for the weights as pulled, or `span` for the local ones. */
function findLogits(first: usize, end: usize, span: usize, copy: usize): void {
  for (let lane: usize = 0; lane < span; lane += 16) {
    let total = f32x4.splat(0);
    for (let at = first; at < end; at += 4) {
      const weight = v128.load(load<usize>(at, ids) * ARRAYS * span + copy + lane, work);
      total = f32x4.add(total, f32x4.mul(weight, v128.load32_splat(at, values)));
    }
    v128.store(lane, total, partials);
  }
}

/** Replaces the logits in `partials` by the derivatives of the loss with respect to them. */
function findErrors(classes: usize, label: usize, weight: f64): void {
  let largest: f64 = -Infinity;
  for (let at: usize = 0; at < classes; at++) largest = max(largest, finite(floatAt(partials, at) as f64));
  let total: f64 = 0;
  for (let at: usize = 0; at < classes; at++) {
    const odds = Math.exp(finite(floatAt(partials, at) as f64) - largest);
    setFloat(partials, at, odds as f32);
    total += odds;
  }
  for (let at: usize = 0; at < classes; at++)
    setFloat(partials, at, (weight * ((floatAt(partials, at) as f64) / total - f64(at === label))) as f32);
  clear(partials + (classes << 2), 16);
}

/** Puts each row's logits in `logits`. It scores and learns as the linear model's `run` does. */
export function runSoftmax(
  rowCount: usize,
  classes: usize,
  rate: f32,
  beta: f32,
  concurrency: f32,
  scoresLocally: bool,
): void {
  const span = padded(classes);
  const step = f32x4.splat(concurrency * rate);
  const bound = f32x4.splat(1e15);
  for (let row: usize = 0; row < rowCount; row++) {
    const first = (intAt(starts, row) as usize) << 2;
    const end = (intAt(starts, row + 1) as usize) << 2;
    const label = load<f64>(row << 3, labels);
    findLogits(first, end, span, scoresLocally ? span : 0);
    for (let at: usize = 0; at < classes; at++)
      setFloat(logits, row * classes + at, finite(floatAt(partials, at) as f64) as f32);
    if (rate === 0 || isNaN(label)) continue;

    if (concurrency > 0 && !scoresLocally) findLogits(first, end, span, span);
    findErrors(classes, label as usize, floatAt(weights, row) as f64);
    for (let at = first; at < end; at += 4) {
      const number = load<usize>(at, ids);
      store<f32>(number << 4, load<f32>(number << 4, COUNT) + 1, COUNT);
      for (let lane: usize = 0; lane < span; lane += 16) {
        const home = work + number * ARRAYS * span + lane;
        const gradient = inline.always(
          clampLanes(f32x4.mul(v128.load(lane, partials), v128.load32_splat(at, values)), bound),
        );
        const square = f32x4.mul(gradient, gradient);
        const accumulator = inline.always(addAt(home + 2 * span, f32x4.mul(f32x4.splat(concurrency), square)));
        inline.always(addAt(home + 3 * span, gradient));
        inline.always(addAt(home + 4 * span, square));
        let move = f32x4.mul(step, gradient);
        if (beta > 0) move = f32x4.div(move, f32x4.add(f32x4.splat(beta), f32x4.sqrt(accumulator)));
        inline.always(addAt(home + span, f32x4.neg(move)));
      }
    }
  }
}
