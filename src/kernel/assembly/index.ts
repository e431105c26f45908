export { indexKeys, sortKeys } from './key-index';
export { gather, normalize, run, scatter } from './linear';
export {
  buckets,
  entries,
  fields,
  ids,
  input,
  keys,
  labels,
  missingLengths,
  nodes,
  offsets,
  order,
  results,
  scales,
  scores,
  slots,
  starts,
  states,
  values,
  weights,
  wireCounts,
  wireKeys,
  wireValues,
} from './memory';
export { scanCells, scanJson, scanVw } from './scan';
