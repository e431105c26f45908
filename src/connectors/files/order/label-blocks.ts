/* Finds blocks among labels that are otherwise mixed. The labels are those of a sample, in the order of its rows. */

const MIN_ROWS = 100;
/** Two sorted classes reach this agreement with 3% of stray labels. A rate that drifts from 0 to 1 reaches a third. */
const SORTED_AGREEMENT = 0.85;
const MIXED_AGREEMENT = 0.2;
const MIN_TAIL_ROWS = 30;
const MIN_TAIL_SHARE = 0.1;

/** Cohen's kappa between each label and the one `lag` places later: 1 if they always agree, and 0 as by chance. */
function agreement(labels: number[], lag: number): number {
  const counts = new Map<number, number>();
  for (const label of labels) counts.set(label, (counts.get(label) ?? 0) + 1);
  const byChance = [...counts.values()].reduce((sum, count) => sum + (count / labels.length) ** 2, 0);
  const agreeing = labels.filter((label, index) => label === labels[index + lag]).length / (labels.length - lag);
  return (agreeing - byChance) / (1 - byChance);
}

/** Whether a label nearly always equals the next one, and also the one a hundredth of the data later. */
export function isNearlySorted(labels: number[]): boolean {
  const lags = [1, Math.round(labels.length / 100)];
  return labels.length >= MIN_ROWS && lags.every((lag) => agreement(labels, lag) >= SORTED_AGREEMENT);
}

/** Whether a block of a minority class follows well-mixed rows, as oversampling leaves it. */
export function endsWithBlock(labels: number[]): boolean {
  const last = labels.at(-1);
  const before = labels.slice(0, labels.findLastIndex((label) => label !== last) + 1);
  if (labels.length - before.length < Math.max(MIN_TAIL_ROWS, MIN_TAIL_SHARE * labels.length)) return false;
  const isMinority = before.filter((label) => label === last).length < before.length / 2;
  return isMinority && before.length >= MIN_ROWS && agreement(before, 1) < MIXED_AGREEMENT;
}
