import type { ModelBatch } from '../../learning/model-batch.js';
import type { Batch } from '../../records/stream/batch.js';
import { locationOf } from '../../records/stream/source.js';

export interface Published {
  key: string;
  value: string;
}

/** A message for each row: its prediction from before it was learned, its label, and its position to tell repeats by. */
export function progressiveMessages(batch: Batch, model: ModelBatch): Published[] {
  const { rows } = model;
  let range = 0;
  return Array.from({ length: rows.count }, (_, row) => {
    const record = rows.records[row];
    while (batch.ranges[range + 1]?.firstRecord <= record) range++;
    const at = locationOf(batch.ranges[range].provenance, batch.offsets[record], batch.places[record]);
    const id = rows.ids.get(row);
    const label = Number.isNaN(rows.labels[row]) ? undefined : rows.labels[row];
    return {
      key: id || ('topic' in at ? `${at.topic}/${at.partition}/${at.offset}` : `${at.file}/${at.offset}`),
      value: JSON.stringify({ prediction: model.prediction(row), label, id, ...at }),
    };
  });
}
