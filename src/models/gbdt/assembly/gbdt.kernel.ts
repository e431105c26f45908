// asc: --importMemory
export { setGradients, setNormalizers, sumGradients } from './gradients';
export { addCells, addDenseRows, addSparseRows, clearFeatures, subtractFeatures } from './histograms';
export { addToScores, markSides, partition, sampleRows, spreadColumn } from './indexer';
export { binValues } from './search';
export { findSplit, setRules } from './splits';
export { setUnits } from './units';
