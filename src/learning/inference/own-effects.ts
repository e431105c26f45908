import { declaredRole } from '../../records/features/columns.js';
import { labelIdentity } from '../../records/features/labels.js';
import { toNumber } from '../../records/features/numbers.js';
import { hasNumericLabels } from '../../records/loss-table.js';
import type { InferredColumn, ModelSpec } from '../../records/spec.js';
import type { RawRow } from './declarations.js';

/*
 * Asks the labels whether a column's whole numbers act as codes. Under a quantity, neighbouring numbers have about the
 * same share of each class. Under a code, they differ by more than chance.
 */

/** With fewer pairs of neighbours, the test says little, and bins or thresholds separate the numbers anyway. */
const MIN_PAIRS = 12;
/** One sharp threshold in a quantity must not decide the test. */
const MAX_CONTRAST = 4;
/** The t statistic that about one quantity in a hundred reaches by chance. */
const MIN_T = 2.5;
const QUANTILES = 4;

/** The number of rows of each class. */
type ClassCounts = Map<string, number>;

const sum = (numbers: Iterable<number>): number => [...numbers].reduce((total, one) => total + one, 0);

/** Returns each row's class, or undefined if it has no label. The class of an amount is its quartile. */
function classesOf({ loss, declared }: ModelSpec, labels: (string | undefined)[]): (string | undefined)[] {
  const positive = declared.positive?.map(labelIdentity);
  if (positive) return labels.map((text) => text && String(positive.includes(labelIdentity(text))));
  if (!hasNumericLabels(loss)) return labels.map((text) => text && labelIdentity(text));
  const amounts = labels.map((text) => toNumber(text ?? ''));
  const sorted = amounts.filter(Number.isFinite).sort((a, b) => a - b);
  const edges = Array.from({ length: QUANTILES }, (_, at) => sorted[Math.floor((at * sorted.length) / QUANTILES)]);
  return amounts.map((amount) =>
    Number.isFinite(amount) ? String(edges.findLastIndex((edge) => edge <= amount)) : undefined,
  );
}

/**
 * Returns how far Pearson's chi-squared for two groups exceeds its mean under shuffled labels, scaled to be comparable.
 * It is undefined if the groups could not have shown a difference.
 */
function contrast(one: ClassCounts, other: ClassCounts): number | undefined {
  const size = sum(one.values());
  const total = size + sum(other.values());
  const names = [...new Set([...one.keys(), ...other.keys()])];
  if (total < 3 || names.length < 2) return undefined;
  const share = size / total;
  const terms = names.map((name) => {
    const count = one.get(name) ?? 0;
    const both = count + (other.get(name) ?? 0);
    return (count - both * share) ** 2 / (both * share * (1 - share));
  });
  const degrees = names.length - 1;
  return Math.min(MAX_CONTRAST, (sum(terms) - (degrees * total) / (total - 1)) / Math.sqrt(degrees));
}

function hasOwnEffects(numbers: number[], classes: (string | undefined)[]): boolean {
  const byNumber = new Map<number, ClassCounts>();
  for (const [row, number] of numbers.entries()) {
    const name = classes[row];
    if (!name || Number.isNaN(number)) continue;
    const counts = byNumber.get(number) ?? new Map();
    byNumber.set(number, counts.set(name, (counts.get(name) ?? 0) + 1));
  }
  const groups = [...byNumber].sort((a, b) => a[0] - b[0]).map(([, counts]) => counts);
  const contrasts = groups.slice(1).flatMap((group, before) => contrast(groups[before], group) ?? []);
  const { length } = contrasts;
  if (length < MIN_PAIRS) return false;
  const mean = sum(contrasts) / length;
  const variance = sum(contrasts.map((one) => (one - mean) ** 2)) / (length - 1);
  return mean > MIN_T * Math.sqrt(variance / length);
}

/** Returns the spec's columns, with `ownEffects` set on those whose numbers act as codes. */
export function withOwnEffects(spec: ModelSpec, rows: RawRow[]): InferredColumn[] {
  const label = spec.columns.find(({ name }) => declaredRole(spec.declared, name) === 'label');
  if (!label) return spec.columns;
  const textsOf = ({ name }: InferredColumn): (string | undefined)[] => rows.map((row) => row.get(name)?.[0]);
  const classes = classesOf(spec, textsOf(label));
  return spec.columns.map((column) => {
    if (!column.whole || column.positions || column === label) return column;
    const numbers = textsOf(column).map((text) => toNumber(text ?? ''));
    return hasOwnEffects(numbers, classes) ? { ...column, ownEffects: true } : column;
  });
}
