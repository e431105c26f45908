/** The functions of kernel/assembly/gbdt, where each is described. Arrays cross as their addresses. */
export interface TreeKernel {
  setUnits(gradient: number, hessian: number, countBits: number): void;
  setRules(
    l1: number,
    l2: number,
    cap: number,
    minGain: number,
    minRows: number,
    minHessian: number,
    smoothing: number,
  ): void;
  binValues(routes: number, values: number, count: number, edges: number, starts: number): void;
  setNormalizers(normalizers: number, scores: number, rows: number, stride: number, classes: number): void;
  setGradients(
    cells: number,
    rows: number,
    loss: number,
    scores: number,
    labels: number,
    weights: number,
    normalizers: number,
    chosen: number,
    curvature: number,
    reach: number,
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
    proposal: number,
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
    spare: number,
    rows: number,
    learned: number,
    firstRow: number,
    seed: number,
    highestLot: number,
  ): number;
  markSides(sides: number, order: number, count: number, column: number, sideOfBin: number): void;
  partition(result: number, order: number, sampled: number, count: number, sides: number, spare: number): void;
  spreadColumn(column: number, rows: number, bins: number, count: number, mask: number): void;
  addToScores(scores: number, order: number, count: number, value: number): void;
}

export const CELL_BYTES = 16;
