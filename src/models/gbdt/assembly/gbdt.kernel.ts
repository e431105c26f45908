// asc: --importMemory

export { binValues } from './binning';
export { setGradients, setLoss, setNormalizers, sumGradients } from './gradients';
export { addCells, addDenseRows, addSparseRows, clearFeatures, subtractFeatures } from './histograms';
export { addToScores, markSides, partition, sampleRows, scatterColumn } from './indexer';
export { findSplit, setSplitParameters } from './splits';
export { setUnits } from './units';
