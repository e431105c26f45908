import { modelDefinitionOf } from '../../../learning/model-type.js';
import { ExternalLabel } from '../../../records/external-labels.js';
import { type Decoders, type ParseResult, Parser, type Records } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { Piece } from '../../../records/stream/source.js';

/** The records that a worker would reject or filter out. Indices count from the first checked record. */
export type CheckResult = Omit<ParseResult, 'next'>;

/** Reads a piece's records from `first` on as learning would, and learns nothing. */
export type RecordCheck = (piece: Piece, first: number) => Promise<CheckResult>;

function readerFor(spec: ModelSpec, decoders: Decoders): (records: Records) => CheckResult {
  const readExamples = modelDefinitionOf(spec.type).exampleReader?.(spec, decoders);
  if (readExamples) return (records) => readExamples(records, () => {});
  const parser = new Parser(spec, 'learn', decoders);
  return (records) => {
    const parts: ParseResult[] = [];
    for (let next = 0; next < records.count; next = parts[parts.length - 1].next)
      parts.push(parser.parse(records, next));
    return { rejected: parts.flatMap(({ rejected }) => rejected), filtered: parts.flatMap(({ filtered }) => filtered) };
  };
}

export function recordCheck(spec: ModelSpec, decoders: Decoders): RecordCheck {
  const read = readerFor(spec, decoders);
  return async ({ layout, bytes, spans, labels }, first) => {
    const records: Records = {
      layout,
      bytes,
      count: spans.count - first,
      starts: spans.starts.subarray(first, spans.count),
      ends: spans.ends.subarray(first, spans.count),
      // The shards have already stored that these labels are unknown, so holding the records back could not save them.
      labels: labels
        ?.subarray(first, spans.count)
        .map((label) => (label === ExternalLabel.expired ? ExternalLabel.heartbeat : label)),
    };
    await decoders.prepare?.(records);
    return read(records);
  };
}
