import { likeliest } from './classes.js';
import type { ModelBatch, Prediction } from './model-batch.js';

/** Stands for a record that has no prediction, so that output stays aligned with input. */
const NO_PREDICTION = 'NaN';

/** An id stays on its line and in its cell, whatever it holds. */
const escapeId = (id: string): string =>
  id.replace(/[\\\p{Cc}]/gu, (character) => JSON.stringify(character).slice(1, -1));

/** The likeliest class, and after a tab the probability of each. */
const classCells = (probabilities: Record<string, number>): string =>
  `${escapeId(Object.keys(probabilities)[likeliest(Object.values(probabilities))])}\t${JSON.stringify(probabilities)}`;

/** A record's prediction, and after a tab its id if it has one. */
export const predictionLine = (prediction: Prediction | undefined, id: string | undefined): string =>
  `${typeof prediction === 'object' ? classCells(prediction) : (prediction ?? NO_PREDICTION)}${id ? `\t${escapeId(id)}` : ''}\n`;

/** A line for each record, in order. */
export function predictionLines(
  model: ModelBatch,
  others: { rejected: { record: number }[]; filtered: number[] },
): string {
  const { rows } = model;
  const without = [...others.rejected.map(({ record }) => record), ...others.filtered].sort((a, b) => b - a);
  let lines = '';
  for (let row = 0; row < rows.count; row++) {
    for (; without.length > 0 && without[without.length - 1] < rows.records[row]; without.pop())
      lines += `${NO_PREDICTION}\n`;
    lines += predictionLine(model.prediction(row), rows.ids.get(row));
  }
  return lines + `${NO_PREDICTION}\n`.repeat(without.length);
}
