export { collectFactors, spreadFactors } from './factor-rows';
export { findShares, runFactors } from './factors';
export { copyHeadsIn } from './groups';
export { indexKeys, sortKeys } from './key-index';
export { gather, normalize, run, scatter } from './linear';
export {
  actives,
  buckets,
  distinct,
  end,
  fieldSlots,
  fields,
  gap,
  homes,
  ids,
  input,
  keys,
  knownLabels,
  labels,
  logits,
  missingLengths,
  nodes,
  offsets,
  order,
  pairs,
  partials,
  presentFields,
  recordEnds,
  recordStarts,
  records,
  results,
  scales,
  scores,
  shares,
  slots,
  spellings,
  starts,
  sums,
  tokens,
  values,
  weights,
  wideValues,
  wireCounts,
  wireKeys,
  wireValues,
  work,
} from './memory';
export { scanRecords } from './records';
export { scanCells, scanIdCells, scanJson, scanVw } from './scan';
export { collectClasses, runSoftmax, spreadClasses } from './softmax';
