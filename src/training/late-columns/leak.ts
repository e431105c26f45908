import { hasNumericLabels } from '../../records/loss-table.js';
import { aucOf, centredRanks, groupMeans, squaredCorrelation } from './association.js';
import { type ClassCounts, type ColumnEvidence, classOf, type LabelledValue, totalOf, without } from './evidence.js';

/*
 * Tests whether a column gives the label away. A strong but honest feature can look perfect in a few examples, so a
 * leak takes much more evidence than its absence does. In between, the column is only suspect.
 */

const LEAKING_AUC = 0.99;
const SUSPECT_AUC = 0.9;
const LEAKING_R2 = 0.995;
const SUSPECT_R2 = 0.95;
/** A column belongs to one class if at most this share of its values is in other classes. */
const STRAY_SHARE = 0.005;
const MAX_CHANCE = 1e-6;
/** Rarer values are pooled, since a value that occurs once always seems to decide its label. */
const MIN_GROUP = 5;
const MAX_CLASSES_TESTED = 10;
/** In regression, "zero or not" is tested as a class if at least this share of the labels is zero. */
const MIN_ZERO_SHARE = 0.2;

/** The numbers of examples that each test needs before it calls a column a leak. */
interface Needed {
  /** For an AUC: all examples, and those of the rarer class. Fewer of these do if the AUC is 1. */
  examples: number;
  rarer: number;
  rarerIfPerfect: number;
  /** For a column that belongs to one class. */
  ofOneClass: number;
  /** For a correlation with an amount. */
  correlated: number;
}

const EVIDENCE: Needed = { examples: 200, rarer: 50, rarerIfPerfect: 10, ofOneClass: 100, correlated: 50 };
/** At the end of the data no more will come, so less has to do. */
const LAST_EVIDENCE: Needed = { examples: 100, rarer: 20, rarerIfPerfect: 5, ofOneClass: 30, correlated: 20 };
/** The examples of the rarer class that clear a column: if it is far from a leak, and if it is close to one. */
const CLEARING = { weak: 5, strong: 20 };

/** `unknown` means that nothing points to a leak, but that there are too few examples to rule one out. */
export type Verdict = { is: 'clear' | 'unknown' | 'suspect' } | { is: 'leak'; reason: string };

const CLEAR: Verdict = { is: 'clear' };
const UNKNOWN: Verdict = { is: 'unknown' };
const SUSPECT: Verdict = { is: 'suspect' };

function commonestFirst(counts: ClassCounts): [labelClass: number, examples: number][] {
  return [...counts].filter(([, examples]) => examples > 0).sort((a, b) => b[1] - a[1]);
}

/** Returns the examples of the second commonest class. */
const rarerOf = (counts: ClassCounts): number => commonestFirst(counts)[1]?.[1] ?? 0;

function verdictOfAuc(auc: number, counts: ClassCounts, needed: Needed, subject: string): Verdict {
  const examples = totalOf(counts);
  const rarer = rarerOf(counts);
  if (rarer === 0) return UNKNOWN;
  if (auc < SUSPECT_AUC) return rarer >= CLEARING.weak ? CLEAR : UNKNOWN;
  if (examples < needed.examples) return SUSPECT;
  if (auc < LEAKING_AUC) return rarer >= CLEARING.strong ? CLEAR : SUSPECT;
  if (rarer < (auc === 1 ? needed.rarerIfPerfect : needed.rarer)) return SUSPECT;
  return { is: 'leak', reason: `${subject} predicts the label with AUC ${auc.toFixed(3)} in ${examples} examples` };
}

/** Scores each group by its share of a class, and returns the mean AUC over the commonest classes. */
function aucOfGroups(groups: ClassCounts[], counts: ClassCounts): number {
  const tested = commonestFirst(counts).slice(0, MAX_CLASSES_TESTED);
  const filled = groups.map((group) => ({ group, size: totalOf(group) })).filter(({ size }) => size > 0);
  const aucs = tested.map(([labelClass]) =>
    aucOf(
      filled.map(({ group, size }) => {
        const positives = group.get(labelClass) ?? 0;
        return { score: positives / size, positives, negatives: size - positives };
      }),
    ),
  );
  return aucs.reduce((sum, auc) => sum + auc, 0) / aucs.length;
}

/** Returns the counts of each frequent value, followed by those of all other values together. */
function valueGroups({ byValue, present }: ColumnEvidence): ClassCounts[] {
  const frequent = [...byValue.values()].filter((counts) => totalOf(counts) >= MIN_GROUP);
  return [...frequent, frequent.reduce(without, present)];
}

/** Returns the values that are numbers, or undefined if the column holds mostly something else. */
function numbersIn(values: LabelledValue[]): LabelledValue[] | undefined {
  const numbers = values.filter(({ number }) => Number.isFinite(number));
  return numbers.length >= 0.9 * values.length ? numbers : undefined;
}

/** Does a threshold on the column's numbers separate the classes? */
function aucOfNumbers({ latest, spec }: ColumnEvidence): number {
  const numbers = latest.size === 2 ? numbersIn([...latest.values()].flat()) : undefined;
  const [first] = latest.keys();
  const scores = numbers?.map(({ number, label }) => {
    const positives = Number(classOf(label, spec) === first);
    return { score: number, positives, negatives: 1 - positives };
  });
  const auc = aucOf(scores ?? []) || 0;
  return scores ? Math.max(auc, 1 - auc) : 0;
}

/** Among the examples that have a value, does the value decide the class? */
function testValues(evidence: ColumnEvidence, needed: Needed): Verdict {
  const { all, present } = evidence;
  // If a class avoids the column, waiting for its values would never end. The tests of presence cover that case.
  const expected = (rarerOf(all) * totalOf(present)) / totalOf(all);
  if (rarerOf(present) < CLEARING.weak && expected >= CLEARING.strong) return CLEAR;
  const auc = Math.max(aucOfGroups(valueGroups(evidence), present), aucOfNumbers(evidence));
  return verdictOfAuc(auc, present, needed, 'its value');
}

/** Among all examples, does having a value, or a certain value, decide the class? */
function testPresence(evidence: ColumnEvidence, needed: Needed): Verdict {
  const { all, present } = evidence;
  const auc = aucOfGroups([...valueGroups(evidence), without(all, present)], all);
  return verdictOfAuc(auc, all, needed, 'its presence or value');
}

/**
 * Is the column filled in only for one class? This finds a leak that covers too few examples for a high AUC, as while
 * only some producers send it. `filled` counts the examples in which it is, and `all` those in which it could be.
 */
function testOneClass(filled: ClassCounts, all: ClassCounts, needed: Needed, isBinary: boolean, what: string): Verdict {
  const [[labelClass, hits] = [0, 0]] = commonestFirst(filled);
  const share = (all.get(labelClass) ?? 0) / totalOf(all);
  // Many honest columns rule a click out, as a flag for bots does.
  const isUsualNegative = isBinary && labelClass === 0 && share > 1 / 3;
  if (hits === 0 || isUsualNegative || totalOf(filled) - hits > STRAY_SHARE * hits) return CLEAR;
  if (hits < needed.ofOneClass || share ** hits > MAX_CHANCE) return SUSPECT;
  return { is: 'leak', reason: `${hits} of the ${totalOf(filled)} examples in which it ${what} have the same label` };
}

function testClasses(evidence: ColumnEvidence, needed: Needed): Verdict[] {
  const { all, present, byValue, spec } = evidence;
  const isBinary = spec.loss !== 'softmax';
  // Producers often send a default, such as 0 or "none", in place of no value.
  const [usual] = [...byValue.values()].sort((a, b) => totalOf(b) - totalOf(a));
  const unusual: ClassCounts = totalOf(usual) >= MIN_GROUP ? without(present, usual) : new Map();
  return [
    testValues(evidence, needed),
    testPresence(evidence, needed),
    testOneClass(present, all, needed, isBinary, 'has a value'),
    testOneClass(unusual, present, needed, isBinary, 'differs from its usual value'),
  ];
}

/** Does the column put the labels in order? Ranks find any rising or falling function of the label, despite outliers. */
function testAmounts({ latest }: ColumnEvidence, needed: Needed): Verdict {
  const values = [...latest.values()].flat();
  const numbers = numbersIn(values) ?? [];
  const sizes = new Map<string, number>();
  for (const { text } of values) sizes.set(text, (sizes.get(text) ?? 0) + 1);
  const groups = values.map(({ text }) => ((sizes.get(text) ?? 0) >= MIN_GROUP ? text : undefined));
  const ranks = centredRanks(values.map(({ label }) => label));
  const explained = Math.max(
    squaredCorrelation(groupMeans(ranks, groups), ranks),
    squaredCorrelation(
      centredRanks(numbers.map(({ number }) => number)),
      centredRanks(numbers.map(({ label }) => label)),
    ),
  );
  if (explained < SUSPECT_R2) return values.length >= CLEARING.strong && ranks.some(Boolean) ? CLEAR : UNKNOWN;
  if (values.length < needed.correlated) return SUSPECT;
  if (explained < LEAKING_R2) return CLEAR;
  const share = `${(100 * explained).toFixed(1)}%`;
  return {
    is: 'leak',
    reason: `it explains ${share} of the variance of the label’s rank in ${values.length} examples`,
  };
}

function testRegression(evidence: ColumnEvidence, needed: Needed): Verdict[] {
  const { all } = evidence;
  const hasManyZeros = (all.get(0) ?? 0) >= MIN_ZERO_SHARE * totalOf(all);
  return [testAmounts(evidence, needed), ...(hasManyZeros ? testClasses(evidence, needed) : [])];
}

/** Judges a column that has at least one value. `isLast` says that no more examples will come. */
export function judge(evidence: ColumnEvidence, isLast: boolean): Verdict {
  const needed = isLast ? LAST_EVIDENCE : EVIDENCE;
  const verdicts = hasNumericLabels(evidence.spec.loss)
    ? testRegression(evidence, needed)
    : testClasses(evidence, needed);
  const worst = (kind: Verdict['is']): Verdict | undefined => verdicts.find(({ is }) => is === kind);
  return worst('leak') ?? worst('suspect') ?? worst('unknown') ?? CLEAR;
}
