// The initial memory is in pages of 64 KiB, and reaches `end` in memory.ts.
// asc: --initialMemory 8992

export { useCellsOfHost } from './cells';
export { addCrosses, addRun, clearRuns } from './crosses';
export { encodeCells, rememberCell } from './encode';
export { indexKeys, sortKeys } from './key-index';
export {
  actives,
  baselines,
  buckets,
  cells,
  characters,
  crossMembers,
  distinct,
  end,
  fieldSlots,
  fields,
  gap,
  homes,
  ids,
  input,
  keys,
  keywordLengths,
  labels,
  logits,
  marks,
  nodeBuckets,
  offsets,
  order,
  pairs,
  partials,
  plans,
  powersOfTen,
  presentFields,
  recordEnds,
  recordStarts,
  records,
  reports,
  respelled,
  results,
  rewritten,
  scales,
  scores,
  shares,
  slots,
  starts,
  sums,
  termLists,
  tokens,
  triples,
  values,
  weights,
  wideValues,
  wireCounts,
  wireKeys,
  wireValues,
  work,
} from './memory';
export { addFlags, addNode, describeNode, linkNode, linkPositions } from './nodes';
export { isNormalText, scanRecord, scanRows, startFormat } from './records';
export { reportValues } from './reports';
export { takeUnclassified } from './unicode';
export { scanLoneFeatures } from './vw';
