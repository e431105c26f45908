/** The WebAssembly functions, which are described in ../assembly. Arrays are passed as byte addresses. */
export interface TreeKernel {
  setUnits(gradient: number, hessian: number, countBits: number): void;
  setSplitParameters(
    l1: number,
    l2: number,
    maxLeafValue: number,
    minGain: number,
    minRows: number,
    minHessian: number,
    smoothing: number,
  ): void;
  binValues(binCodes: number, values: number, count: number, edges: number, starts: number): void;
  setNormalizers(normalizers: number, scores: number, rows: number, stride: number, classes: number): void;
  setLoss(parameter: number, meanLabel: number, typicalLabel: number): void;
  setGradients(
    cells: number,
    rows: number,
    loss: number,
    scores: number,
    labels: number,
    weights: number,
    normalizers: number,
    positiveLabel: number,
    curvature: number,
    maxResidual: number,
  ): void;
  sumGradients(sums: number, cells: number, order: number, count: number): void;
  addDenseRows(
    histogram: number,
    order: number,
    count: number,
    cells: number,
    bins: number,
    width: number,
    firstCells: number,
    block: number,
    blockRows: number,
  ): void;
  addSparseRows(
    histogram: number,
    order: number,
    count: number,
    cells: number,
    rowStarts: number,
    entries: number,
    block: number,
    blockRows: number,
  ): void;
  clearFeatures(histogram: number, starts: number, features: number, count: number): void;
  subtractFeatures(parent: number, child: number, starts: number, features: number, count: number): void;
  addCells(to: number, from: number, bytes: number): void;
  findSplit(
    candidate: number,
    histogram: number,
    starts: number,
    isCategory: number,
    features: number,
    count: number,
    gradient: number,
    hessian: number,
    rows: number,
  ): number;
  sampleRows(
    order: number,
    scratch: number,
    rows: number,
    trainingRows: number,
    firstRow: number,
    seed: number,
    maxDraw: number,
  ): number;
  markSides(sides: number, order: number, count: number, column: number, sideOfBin: number): void;
  partition(result: number, order: number, sampled: number, count: number, sides: number, scratch: number): void;
  scatterColumn(column: number, rows: number, bins: number, count: number, mask: number): void;
  addToScores(scores: number, order: number, count: number, value: number): void;
}

/** A cell holds the gradient, Hessian and row count of one row or one histogram bin. See ../assembly/units.ts. */
export const CELL_BYTES = 16;
