import type { DerivingPurpose } from '../../records/expressions/deriving-sink.js';
import type { Decoders, Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import { detach, slicePiece } from '../../records/stream/pieces.js';
import type { Piece } from '../../records/stream/source.js';
import type { AggregateValues, Events, Origin } from './aggregates/store.js';
import { EventReader } from './event-reader.js';
import { type HistorySpec, historyOf } from './history-spec.js';
import { gatherEvents, gatherNumbers, type Places, type RecordEvents, ValueAppender } from './record-events.js';
import { type Chunk, type MergedRecords, mergeTimesOf } from './time-merge.js';

/** Returns the values that some events see. Whether it also adds the events is the caller's choice. */
export type LookUp = (events: Events) => Promise<AggregateValues[]>;

/** Who reads the events, and the identities of the partitions that they come from. */
export interface Provenance {
  reader: string;
  identityOf(partition: string): string;
}

function recordsOf({ layout, bytes, spans, labels, labelValues }: Piece): Records {
  return { layout, bytes, labels, labelValues, count: spans.count, starts: spans.starts, ends: spans.ends };
}

/** Returns a piece as the only part of a merge. */
export function wholeOf(chunk: Chunk): MergedRecords {
  const { count } = chunk.events;
  return { parts: [{ chunk, first: 0, end: count }], order: new Array(count).fill(0) };
}

function placesOf({ parts, order }: MergedRecords): Places {
  const nextRecords = parts.map(({ first }) => first);
  const records = new Int32Array(order.length);
  for (let event = 0; event < order.length; event++) records[event] = nextRecords[order[event]]++;
  return { parts: order, records };
}

function originOf({ parts, order }: MergedRecords, places: Places, { reader, identityOf }: Provenance): Origin {
  const pieces = parts.map(({ chunk }) => chunk.piece);
  const names = [...new Set(pieces.map(({ partition }) => partition))];
  const partitionOfPart = pieces.map(({ partition }) => names.indexOf(partition));
  const origin: Origin = {
    reader,
    partitions: names.map((name) => ({ name, identity: identityOf(name) })),
    partitionOf: new Int32Array(order.map((part) => partitionOfPart[part])),
    offsets: new Float64Array(order.length),
    rows: new Float64Array(order.length),
  };
  const offsets = pieces.map(({ spans }) => spans.offsets);
  // In a file the offset is enough, and the place is only a line number.
  const rows = pieces.map(({ provenance, spans }) =>
    'topic' in provenance ? spans.places : new Float64Array(spans.count),
  );
  gatherNumbers(offsets, places, origin.offsets);
  gatherNumbers(rows, places, origin.rows);
  return origin;
}

/** Gives records their history values under one spec: it reads their events, looks them up, and appends the values. */
export class Enricher {
  readonly history: HistorySpec;
  private readonly reader: EventReader;
  private readonly appender: ValueAppender;

  constructor(spec: ModelSpec, decoders: Decoders, purpose: DerivingPurpose) {
    this.reader = new EventReader(spec, decoders, purpose);
    this.history = historyOf(spec);
    this.appender = new ValueAppender(this.history);
  }

  /** Enriches records that are in no stream. Those without a time of their own are taken to happen now. */
  async enrichRecords(records: Records, lookUp: LookUp): Promise<{ records: Records; values: AggregateValues[] }> {
    const events = await this.reader.read(records, Date.now);
    const values = await lookUp(this.forStore(events));
    return {
      values,
      records: this.appender.append(records, values, (record) => events.rejections.get(record) ?? record),
    };
  }

  /** Copies a piece, which is valid only until the next one is read, and reads its events. */
  async chunkOf(source: Piece): Promise<Chunk> {
    const { times } = source;
    const piece = detach(source);
    const now = Date.now();
    const events = await this.reader.read(recordsOf(piece), (record) => times?.get(piece.spans.offsets[record]) ?? now);
    return { piece, events, mergeTimes: mergeTimesOf(events.times) };
  }

  /** Returns the events of merged records, in their order. With a `provenance`, the store recognises a replay. */
  eventsOf(merged: MergedRecords, provenance?: Provenance): Events {
    const places = placesOf(merged);
    const events = this.reader.createEvents(merged.order.length);
    const sources = merged.parts.map(({ chunk }) => chunk.events);
    gatherEvents(sources, places, events);
    return { ...this.forStore(events), origin: provenance && originOf(merged, places, provenance) };
  }

  /** Returns a piece for each part of the merged records, with the values that the store gave for `eventsOf`. */
  piecesOf({ parts, order }: MergedRecords, values: AggregateValues[]): Piece[] {
    const eventsByPart = parts.map((): number[] => []);
    for (let event = 0; event < order.length; event++) eventsByPart[order[event]].push(event);
    return parts.map(({ chunk, first, end }, part) => {
      const piece = slicePiece(chunk.piece, first, end);
      const eventOf = (record: number) => chunk.events.rejections.get(first + record) ?? eventsByPart[part][record];
      const { layout, bytes, starts, ends } = this.appender.append(recordsOf(piece), values, eventOf);
      piece.spans.starts.set(starts);
      piece.spans.ends.set(ends);
      return { ...piece, layout, bytes };
    });
  }

  private forStore({ count, times, keys, amounts, texts }: RecordEvents): Events {
    const inputs = this.reader.plans.map(({ aggregate, keyIndex }, feature) => ({
      aggregate,
      keys: keys[keyIndex],
      amounts: amounts[feature],
      texts: texts[feature],
    }));
    return { count, times, inputs };
  }
}

const MAX_CACHED_ENRICHERS = 16;

/** An enricher holds a WebAssembly memory, so one is kept for each of the latest specs. */
export class EnricherCache {
  private readonly bySpec = new WeakMap<ModelSpec, Enricher>();
  private readonly byContent = new Map<string, Enricher>();

  constructor(
    private readonly purpose: DerivingPurpose,
    private readonly decoders: Decoders = {},
  ) {}

  of(spec: ModelSpec): Enricher {
    const enricher = this.bySpec.get(spec) ?? this.findOrCreate(spec);
    this.bySpec.set(spec, enricher);
    return enricher;
  }

  private findOrCreate(spec: ModelSpec): Enricher {
    const { byContent } = this;
    const content = JSON.stringify({ ...spec, laterColumns: undefined });
    if (!byContent.has(content) && byContent.size >= MAX_CACHED_ENRICHERS) byContent.clear();
    const enricher = byContent.get(content) ?? new Enricher(spec, this.decoders, this.purpose);
    byContent.set(content, enricher);
    return enricher;
  }
}
