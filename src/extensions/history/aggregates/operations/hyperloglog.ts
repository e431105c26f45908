/*
 * HyperLogLog (Flajolet and others, 2007), with a byte for each register. The standard error is 1.04 / sqrt(1024), or
 * 3.3%. The estimator is Ertl's ("New cardinality estimation algorithms for HyperLogLog sketches", 2017), which needs
 * no separate rule for small counts.
 */

const INDEX_BITS = 10;
export const REGISTERS = 1 << INDEX_BITS;
export const REGISTER_WORDS = REGISTERS / 4;
const TOP_BITS = 0x80808080 | 0;

export const registerOf = (hash: number): number => hash >>> (32 - INDEX_BITS);

/** The set bit after the hash's own ends the run of zeros. */
export const rankOf = (hash: number): number => Math.clz32((hash << INDEX_BITS) | (REGISTERS >> 1)) + 1;

/** What a register of each rank adds to the estimator's sum. Empty registers are counted apart. */
export const RANK_WEIGHTS = Float64Array.from({ length: 256 }, (_, rank) => (rank === 0 ? 0 : 2 ** -rank));

/** Raises each register of the target to that of the source. It compares four at once, since no rank reaches 128. */
export function addRegisters(source: Int32Array, from: number, target: Int32Array, to: number): void {
  for (let word = 0; word < REGISTER_WORDS; word++) {
    const a = source[from + word];
    const b = target[to + word];
    const whereSourceWins = Math.imul((((a | TOP_BITS) - b) & TOP_BITS) >>> 7, 255);
    target[to + word] = (a & whereSourceWins) | (b & ~whereSourceWins);
  }
}

/** Ertl's sigma function, which stands in for the empty registers. */
function sigma(emptyShare: number): number {
  let sum = emptyShare;
  let power = emptyShare;
  for (let factor = 1, previous = -1; sum !== previous; factor *= 2) {
    previous = sum;
    power *= power;
    sum += power * factor;
  }
  return sum;
}

/** Takes the number of empty registers, and the sum of the weights of the others. */
export function estimate(emptyRegisters: number, weights: number): number {
  if (emptyRegisters === REGISTERS) return 0;
  return (REGISTERS * REGISTERS) / (2 * Math.LN2 * (REGISTERS * sigma(emptyRegisters / REGISTERS) + weights));
}
