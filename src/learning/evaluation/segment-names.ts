/* The status page shares these, so this file imports nothing. */

export const MISSING_VALUE = '(missing)';
export const OTHER_VALUES = '(other)';

/** Lists a column's segments with the commonest first, and the other values last. An object does not keep that order. */
export function commonestFirst<Figures extends { examples: number }>(
  segments: Record<string, Figures>,
): [value: string, figures: Figures][] {
  const sizeOf = ([value, { examples }]: [string, Figures]): number => (value === OTHER_VALUES ? 0 : examples);
  return Object.entries(segments).sort((a, b) => sizeOf(b) - sizeOf(a));
}
