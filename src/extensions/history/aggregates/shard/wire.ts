import { bytesOf, wordsOf } from '../../../../base/vectors.js';
import { assertRequest } from '../../../../parameter-server/refusal.js';
import type { PluginMessage, PluginVector } from '../../../../parameter-server/rpc/generated/shard.js';
import { definitionOf } from '../operations/create.js';
import { keyArraysOf } from '../state/actions.js';
import type { AggregateInput, AggregateValues, Events, Operation, Origin } from '../store.js';
import { AggregatesReply, AggregatesRequest, type EventBatch } from './generated/aggregates.js';

/* Carries the messages of aggregates.proto in a shard's PluginMessage. */

type Vector = Int32Array | Float64Array;

function messageOf(body: Uint8Array, vectors: Vector[]): PluginMessage {
  const exact = vectors.map((vector): PluginVector => ({ kind: 'EXACT', data: bytesOf(vector) }));
  return { component: 'history', body, keys: new Uint8Array(0), vectors: exact };
}

export function encodeRequest(request: AggregatesRequest, vectors: Vector[] = []): PluginMessage {
  return messageOf(AggregatesRequest.encode(request).finish(), vectors);
}

export function encodeReply(reply: Partial<AggregatesReply>, vectors: Vector[] = []): PluginMessage {
  return messageOf(AggregatesReply.encode({ texts: [], ...reply }).finish(), vectors);
}

/** Views bytes as doubles, copying only where a decoder left them unaligned. */
function doublesOf(bytes: Uint8Array): Float64Array {
  const aligned = bytes.byteOffset % 8 === 0 ? bytes : new Uint8Array(bytes);
  return new Float64Array(aligned.buffer, aligned.byteOffset, aligned.byteLength >>> 3);
}

/** Gives each distinct text a number, so that texts travel in a vector as other values do. */
class TextNumbers {
  private readonly numbers = new Map<string, number>();

  get texts(): string[] {
    return [...this.numbers.keys()];
  }

  numberAll(texts: (string | undefined)[]): Float64Array {
    return Float64Array.from(texts, (text) => {
      if (text === undefined) return NaN;
      if (!this.numbers.has(text)) this.numbers.set(text, this.numbers.size);
      return this.numbers.get(text) as number;
    });
  }
}

function pickDoubles(source: Float64Array, chosen: Int32Array): Float64Array {
  const picked = new Float64Array(chosen.length);
  for (let at = 0; at < chosen.length; at++) picked[at] = source[chosen[at]];
  return picked;
}

function pickWords(source: Int32Array, chosen: Int32Array, width: number): Int32Array {
  const picked = new Int32Array(width * chosen.length);
  for (let at = 0; at < chosen.length; at++)
    for (let word = 0; word < width; word++) picked[width * at + word] = source[width * chosen[at] + word];
  return picked;
}

/** Encodes a copy of the chosen events, so the caller may reuse its arrays at once. A read needs only times and keys. */
export function encodeEvents(kind: 'observe' | 'read', events: Events, chosen: Int32Array): PluginMessage {
  const keyArrays = keyArraysOf(events);
  const numbers = new TextNumbers();
  const amountsOf = (input: AggregateInput): Float64Array => {
    if (kind === 'read') return new Float64Array(0);
    if (!definitionOf(input).holdsText) return pickDoubles(input.amounts, chosen);
    return numbers.numberAll(Array.from(chosen, (event) => input.texts?.[event]));
  };
  const vectors = [
    pickDoubles(events.times, chosen),
    ...keyArrays.map((keys) => pickWords(keys, chosen, 2)),
    ...events.inputs.map(amountsOf),
  ];
  const origin = kind === 'observe' ? events.origin : undefined;
  if (origin) {
    const { partitionOf, offsets, rows } = origin;
    vectors.push(pickWords(partitionOf, chosen, 1), pickDoubles(offsets, chosen), pickDoubles(rows, chosen));
  }
  const inputs = events.inputs.map((input) => ({ ...definitionOf(input), keyArray: keyArrays.indexOf(input.keys) }));
  return encodeRequest({ [kind]: { keyArrays: keyArrays.length, inputs, origin, texts: numbers.texts } }, vectors);
}

export function decodeEvents(batch: EventBatch, { vectors }: PluginMessage, hasAmounts: boolean): Events {
  const count = Math.floor((vectors[0]?.data.length ?? 0) / 8);
  let next = 0;
  const take = (bytesPerEvent: number): Uint8Array => {
    const data = vectors[next++]?.data;
    assertRequest(data?.length === bytesPerEvent * count, 'the vectors of a batch of events differ in length');
    return data;
  };
  const times = doublesOf(take(8));
  const keyArrays = Array.from({ length: Math.min(batch.keyArrays, vectors.length) }, () => wordsOf(take(8)));
  const inputs = batch.inputs.map(({ id, op, window, delay, holdsText, keyArray }): AggregateInput => {
    assertRequest(keyArray < keyArrays.length, 'an aggregate has no keys');
    const amounts = doublesOf(take(hasAmounts ? 8 : 0));
    const texts = holdsText ? Array.from(amounts, (number): string | undefined => batch.texts[number]) : undefined;
    return { aggregate: { id, op: op as Operation, window, delay }, keys: keyArrays[keyArray], amounts, texts };
  });
  if (!batch.origin) return { count, times, inputs };
  const origin: Origin = {
    ...batch.origin,
    partitionOf: wordsOf(take(4)),
    offsets: doublesOf(take(8)),
    rows: doublesOf(take(8)),
  };
  assertRequest(
    origin.partitionOf.every((partition) => partition >= 0 && partition < origin.partitions.length),
    'an event has no partition',
  );
  return { count, times, inputs, origin };
}

export function encodeValues(values: AggregateValues[]): PluginMessage {
  const numbers = new TextNumbers();
  const vectors = values.map((one) => (one.texts ? numbers.numberAll(one.texts) : one.numbers));
  return encodeReply({ texts: numbers.texts }, vectors);
}

/** Copies a shard's values for the chosen events. It has missing values for the keys of other shards. */
export function decodeValues(message: PluginMessage, chosen: Int32Array, values: AggregateValues[]): void {
  const { texts: list } = AggregatesReply.decode(message.body);
  for (const [input, { numbers, texts }] of values.entries()) {
    const replied = doublesOf(message.vectors[input].data);
    for (let at = 0; at < chosen.length; at++) {
      if (Number.isNaN(replied[at])) continue;
      if (texts) texts[chosen[at]] = list[replied[at]];
      else numbers[chosen[at]] = replied[at];
    }
  }
}
