import { likeliest } from './classes.js';
import type { ModelBatch, Prediction } from './model-batch.js';

/** Stands for a record that has no prediction, so that output stays aligned with input. */
const NO_PREDICTION = 'NaN';

/** Escapes control characters, so that an id cannot break its line or its cell. */
const escapeId = (id: string): string =>
  id.replace(/[\\\p{Cc}]/gu, (character) => JSON.stringify(character).slice(1, -1));

/** A multiclass prediction takes two cells: the likeliest class, and the probability of each class as JSON. */
function predictionCells(prediction: Prediction | undefined): string {
  if (typeof prediction !== 'object') return String(prediction ?? NO_PREDICTION);
  const topClass = Object.keys(prediction)[likeliest(Object.values(prediction))];
  return `${escapeId(topClass)}\t${JSON.stringify(prediction)}`;
}

/** Returns a line with a record's prediction, followed by a tab and its id if it has one. */
export function predictionLine(prediction: Prediction | undefined, id: string | undefined): string {
  const cells = predictionCells(prediction);
  return id ? `${cells}\t${escapeId(id)}\n` : `${cells}\n`;
}

/**
 * Returns one line for each record from `first` up to `end`, including the records that were rejected or filtered out.
 * The line of a blank record is empty.
 */
export function predictionLines(
  model: ModelBatch,
  others: { rejected: { record: number }[]; filtered: number[] },
  first: number,
  end: number,
): string {
  const { rows } = model;
  const skipped = new Set([...others.rejected.map(({ record }) => record), ...others.filtered]);
  let lines = '';
  for (let record = first, row = 0; record < end; record++) {
    if (row < rows.count && rows.records[row] === record) {
      lines += predictionLine(model.prediction(row), rows.ids.get(row));
      row++;
    } else lines += skipped.has(record) ? `${NO_PREDICTION}\n` : '\n';
  }
  return lines;
}
