import * as op from './assembly/protocol.js';
import type { ScalarType } from './avro-schema.js';
import { unitsPerMillisecondOf } from './avro-values.js';
import { type Step, UNSUPPORTED } from './plan.js';

/* The steps for Avro's scalars and records. The resolver in avro.ts builds each beside its TypeScript reader. */

const PLAIN_OPERATIONS: Record<string, number> = {
  null: op.NULL,
  boolean: op.AVRO_BOOLEAN,
  int: op.AVRO_INT,
  long: op.ZIGZAG_64,
  double: op.DOUBLE,
};

const fitsInStep = (number: number): boolean => (number | 0) === number;

function bytesStep(reader: ScalarType): Step {
  const { logicalType, scale = 0 } = reader;
  const size = reader.kind === 'fixed' ? reader.size : op.WRITTEN_SIZE;
  if (!fitsInStep(size) || !fitsInStep(scale)) return UNSUPPORTED;
  return { operation: logicalType === 'decimal' ? op.AVRO_DECIMAL : op.AVRO_BYTES, size, number: scale };
}

/** It follows `conversionTo`. The writer's type must be one that can be read as the reader's. */
export function scalarStep(writer: ScalarType, reader: ScalarType): Step {
  const { kind } = reader;
  if (kind === 'string') return { operation: op.AVRO_STRING };
  if (kind === 'bytes' || kind === 'fixed') return bytesStep(reader);
  if (writer.kind === 'float') return { operation: kind === 'float' ? op.FLOAT : op.AVRO_FLOAT_AS_DOUBLE };
  if (kind === 'float') return UNSUPPORTED;
  if (kind === 'int' || kind === 'long') {
    if (reader.logicalType === 'date') return { operation: op.AVRO_DATE };
    const units = unitsPerMillisecondOf(reader.logicalType);
    if (units) return { operation: op.AVRO_TIMESTAMP, number: units };
  }
  return { operation: PLAIN_OPERATIONS[writer.kind] };
}

/** A field of the reader's schema. `source` is the index of its written field, or NO_SOURCE if `step` is its default. */
export interface PlannedField {
  key: string;
  source: number;
  step: Step;
}

/** `skipping` returns the step that reads a written field with its own type. */
export function recordStep(fields: PlannedField[], writtenCount: number, skipping: (source: number) => Step): Step {
  // The decoder merges fields of the same name.
  if (new Set(fields.map(({ key }) => key)).size < fields.length) return UNSUPPORTED;
  const sources = fields.map(({ source }) => source).filter((source) => source !== op.NO_SOURCE);
  if (sources.some((source, index) => index > 0 && source <= sources[index - 1])) {
    const members = fields.map(({ key, source, step }) => ({ ...UNSUPPORTED, key, number: source, children: [step] }));
    const children = Array.from({ length: writtenCount }, (_, source) => skipping(source));
    return { operation: op.AVRO_REORDERED_RECORD, children, other: { ...UNSUPPORTED, children: members } };
  }
  const children: Step[] = [];
  let unread = 0;
  for (const { key, source, step } of fields) {
    while (unread < source) children.push(skipping(unread++));
    if (source !== op.NO_SOURCE) unread++;
    children.push({ ...step, key });
  }
  while (unread < writtenCount) children.push(skipping(unread++));
  return { operation: op.AVRO_RECORD, children };
}
