// Computes what the factors add to a row's score. `end` is the end of the row's `actives`. `copy` is 0 for the factors
// as pulled, or `span` for the local ones. Each function leaves in `partials` the vectors that the gradients are
// multiples of.

import { FIELD, groupBytes, span, VALUE } from '../../../learning/assembly/factor-rows';
import { addAt, clear, sumOfLanes } from '../../../learning/assembly/groups';
import { actives, partials, presentFields } from '../../../records/assembly/memory';

function termAt(item: usize, offset: usize): v128 {
  return f32x4.mul(v128.load(load<usize>(item) + offset), v128.load32_splat(item, VALUE));
}

/** Rendle, "Factorization machines" (2010). The partial is the sum of the row's factors. */
export function pairwise(end: usize, copy: usize): f32 {
  let total = f32x4.splat(0);
  for (let at: usize = 0; at < span; at += 16) {
    let sum = f32x4.splat(0);
    for (let item = actives; item < end; item += 16) {
      const term = inline.always(termAt(item, copy + at));
      total = f32x4.add(total, f32x4.mul(sum, term));
      sum = f32x4.add(sum, term);
    }
    v128.store(at, sum, partials);
  }
  return inline.always(sumOfLanes(total));
}

/**
 * Cao, Zhou, Li and Yu, "Multi-view machines" (2016). The score is the product over fields of (1 + the field's sum),
 * minus its terms of order 0 and 1, which the bias and the weights replace. A field's partial is the product over the
 * other fields, minus 1.
 */
export function multiView(end: usize, copy: usize, fieldCount: usize): f32 {
  const bytes = span;
  const all = fieldCount * bytes;
  const sums = partials + all;
  inline.always(clear(sums, all));
  let total = f32x4.splat(0);
  for (let at: usize = 0; at < bytes; at += 16) {
    for (let item = actives; item < end; item += 16)
      inline.always(addAt(sums + load<usize>(item, FIELD) * bytes + at, inline.always(termAt(item, copy + at))));
    // Each product is stored minus 1, so that rounding does not swamp small terms.
    let before = f32x4.splat(0);
    for (let field = at; field < all; field += bytes) {
      const sum = v128.load(sums + field);
      v128.store(field, before, partials);
      total = f32x4.add(total, f32x4.mul(before, sum));
      before = inline.always(combine(before, sum));
    }
    let after = f32x4.splat(0);
    for (let field = all + at; field >= bytes; ) {
      field -= bytes;
      v128.store(field, inline.always(combine(v128.load(field, partials), after)), partials);
      after = inline.always(combine(after, v128.load(sums + field)));
    }
  }
  return inline.always(sumOfLanes(total));
}

/** (1 + a)(1 + b) − 1 */
function combine(a: v128, b: v128): v128 {
  return f32x4.add(f32x4.add(a, b), f32x4.mul(a, b));
}

/**
 * Juan, Zhuang, Chin and Lin, "Field-aware factorization machines for CTR prediction" (2016). Partial (a, b) sums the
 * factors that field a's features have for field b, so the cost is features times fields, and not pairs of features.
 */
export function fieldAware(end: usize, copy: usize, fieldCount: usize): f32 {
  const bytes = span;
  const rowBytes = fieldCount * bytes;
  inline.always(clear(partials, fieldCount * rowBytes));
  let total = f32x4.splat(0);
  for (let at: usize = 0; at < bytes; at += 16) {
    for (let item = actives; item < end; item += 16) {
      const ownField = load<usize>(item, FIELD);
      let ownPartial = partials + ownField * rowBytes + at;
      let mirroredPartial = partials + ownField * bytes + at;
      for (
        let otherField: usize = 0;
        otherField < fieldCount;
        otherField++, ownPartial += bytes, mirroredPartial += rowBytes
      ) {
        const term = inline.always(termAt(item, load<usize>(otherField << 2, presentFields) * groupBytes + copy + at));
        total = f32x4.add(total, f32x4.mul(term, v128.load(mirroredPartial)));
        inline.always(addAt(ownPartial, term));
      }
    }
  }
  return inline.always(sumOfLanes(total));
}
