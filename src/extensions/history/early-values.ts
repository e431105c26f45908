import { Stage } from '../../records/early-labels.js';
import { type AggregateValues, EARLY_READER, type Events, earlyIdOf, type HistoryStore } from './aggregates/store.js';
import type { MergedRecords } from './time-merge.js';

/** Returns the stage of each merged record, or undefined if none has a stage. */
export function stagesOf({ parts, order }: MergedRecords): Uint8Array | undefined {
  if (!parts.some(({ chunk }) => chunk.piece.early)) return undefined;
  const nextRecords = parts.map(({ first }) => first);
  return Uint8Array.from(order, (part) => parts[part].chunk.piece.early?.stages[nextRecords[part]++] ?? Stage.complete);
}

/** Returns the same events, of which only the chosen ones read and add. */
function only(events: Events, isChosen: (event: number) => boolean): Events {
  return { ...events, times: events.times.map((time, event) => (isChosen(event) ? time : Number.NaN)) };
}

/**
 * Gives records that may be released twice the values that they had on arrival. The early twins count each record at its
 * first release. `observeFinal` counts it, and its label, at its last one.
 */
export async function observeInStages(
  store: HistoryStore,
  events: Events,
  stages: Uint8Array,
  observeFinal: (events: Events) => Promise<AggregateValues[]>,
): Promise<AggregateValues[]> {
  const isEarly = (event: number): boolean => stages[event] === Stage.early;
  const ofLabels = events.inputs.filter(({ aggregate }) => aggregate.op === 'labelRate');
  const others = events.inputs.filter((input) => !ofLabels.includes(input));
  const twins = others.map((input) => ({
    ...input,
    aggregate: { ...input.aggregate, id: earlyIdOf(input.aggregate.id) },
  }));
  const origin = events.origin && { ...events.origin, reader: EARLY_READER };
  const firstReleases = { ...only(events, (event) => stages[event] !== Stage.followUp), inputs: twins, origin };
  // This comes first, because new twins are copied from the lagging ones as they were before these records.
  const ofTwins = twins.length > 0 ? await store.observe(firstReleases) : [];
  const values = await observeFinal(only(events, (event) => !isEarly(event)));
  if (!stages.includes(Stage.early)) return values;
  const rates = ofLabels.length > 0 ? await store.read({ ...only(events, isEarly), inputs: ofLabels }) : [];
  return events.inputs.map((input, index) => {
    const early = ofTwins[others.indexOf(input)] ?? rates[ofLabels.indexOf(input)];
    const { numbers, texts } = values[index];
    return {
      numbers: numbers.map((number, event) => (isEarly(event) ? early.numbers[event] : number)),
      texts: texts?.map((text, event) => (isEarly(event) ? early.texts?.[event] : text)),
    };
  });
}
