import type { ModelBatch } from '../../learning/model-batch.js';
import type { Batch } from '../../records/stream/batch.js';
import { locationOf } from '../../records/stream/source.js';

export interface PredictionMessage {
  key: string;
  value: string;
}

/**
 * Returns a message for each row, with its progressive prediction, its label, and its position to detect duplicates by.
 */
export function predictionMessages(batch: Batch, model: ModelBatch): PredictionMessage[] {
  const { rows } = model;
  let range = 0;
  return Array.from({ length: rows.count }, (_, row) => {
    const record = rows.records[row];
    while (batch.ranges[range + 1]?.firstRecord <= record) range++;
    const location = locationOf(batch.ranges[range].provenance, batch.offsets[record], batch.places[record]);
    const id = rows.ids.get(row);
    const label = Number.isNaN(rows.labels[row]) ? undefined : rows.labels[row];
    const origin = 'topic' in location ? `${location.topic}/${location.partition}` : location.file;
    return {
      key: id || `${origin}/${location.offset}`,
      value: JSON.stringify({ prediction: model.prediction(row), label, id, ...location }),
    };
  });
}
