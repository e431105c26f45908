import { Edge, longestInterval } from './edge.js';
import { formatTime } from './figures.js';
import type { Head } from './topic-probe.js';

/* Judges from event times whether the files and the topic meet at `until`. */

export interface Gap {
  cause: string;
  remedy: string;
  /** A gap that is only suspected may be a time in which nothing happened, so it never stops a run. */
  isSuspected?: boolean;
}

/** A few events on the wrong side of `until` may be stragglers, or come from a wrong clock. */
const MIN_EARLIER_EVENTS = 3;
const MIN_OVERTAKING_EVENTS = 5;
const MIN_TIMES_ONLY_IN_FILES = 10;
/** A silence is suspected to be a gap once it is this many times the longest interval between the events beside it. */
const SILENCE_FACTOR = 2;

const FROM_EMPTY_STATE = 'If the backfill has begun, a new until needs an empty state';
const LATER_UNTIL = `Choose a later source.backfill.until, with files that reach it. ${FROM_EMPTY_STATE}`;

/** Times in whole seconds may have been truncated, and then stand for the whole of their second. */
const precisionOf = (time: number): number => (time % 1000 === 0 ? 1000 : 1);

/** The removed records are unknown. They count as earlier than `until` only if the oldest retained ones clearly are. */
function mayHaveLostEvents({ partition, times }: Head, until: number): boolean {
  if (partition.low === 0) return false;
  const earlier = times.filter((time) => time < until).length;
  if (earlier === times.length) return earlier === 0;
  const overtaking = times.findLastIndex((time) => time < until) + 1 - earlier;
  return earlier < MIN_EARLIER_EVENTS || overtaking >= MIN_OVERTAKING_EVENTS;
}

export function retentionGap(heads: Head[], until: number): Gap | undefined {
  const passed = heads.filter((head) => mayHaveLostEvents(head, until));
  if (passed.length === 0) return undefined;
  const [{ partition, times }] = passed;
  const first = times.find((time) => time >= until);
  const rest =
    first === undefined ? 'it holds no dated event' : `its oldest events include one of ${formatTime(first)}`;
  const others = passed.length > 1 ? `. The same goes for ${passed.length - 1} more of the partitions` : '';
  return {
    cause: `Kafka’s retention has passed source.backfill.until (${formatTime(until)}), so there may be a gap after that time: ${partition.name} has lost its offsets before ${partition.low}, and ${rest}${others}`,
    remedy: LATER_UNTIL,
  };
}

/** Returns the most by which an event is dated before one that precedes it. */
function latenessOf(times: number[]): number {
  let latest = -Infinity;
  let lateness = 0;
  for (const time of times) {
    latest = Math.max(latest, time);
    lateness = Math.max(lateness, latest - time);
  }
  return lateness;
}

/** Finds a topic that was first written after `until`, from its own times and from those of the files' later events. */
export function lateTopicGap(heads: Head[], files: Edge, until: number): Gap | undefined {
  const topic = new Edge(until);
  for (const { times } of heads) topic.add(times);
  if (topic.before.length > 0) return undefined;
  const [first] = topic.after;
  if (first === undefined) {
    const cause = `The files hold events from source.backfill.until (${formatTime(until)}) on, and the topic has none yet`;
    return files.after.length > 0
      ? { cause, remedy: 'They are learned only if they reach the topic', isSuspected: true }
      : undefined;
  }
  const earliestPossible = first - heads.reduce((most, { times }) => Math.max(most, latenessOf(times)), 0);
  const begins = `The topic begins at ${formatTime(first)}, well after source.backfill.until (${formatTime(until)})`;
  const onlyInFiles = files.after.filter((time) => time + precisionOf(time) <= earliestPossible);
  if (onlyInFiles.length >= MIN_TIMES_ONLY_IN_FILES)
    return { cause: `${begins}, and the files hold events in that gap`, remedy: LATER_UNTIL };
  const isLongSilence =
    topic.after.length > 1 && earliestPossible - until > SILENCE_FACTOR * longestInterval(topic.after);
  return isLongSilence
    ? { cause: `${begins}, so there may be a gap`, remedy: LATER_UNTIL, isSuspected: true }
    : undefined;
}

/** Returns the time from which the files have no event, if they end earlier than their last events lead one to expect. */
export function earlyEndOf(files: Edge, until: number): number | undefined {
  const { before } = files;
  if (before.length === 0) return -Infinity;
  const end = before[0] + precisionOf(before[0]);
  return end < until && until - before[0] > longestInterval(before) ? end : undefined;
}

/** Judges files that end early. `missed` is the time of an event that the topic has between their end and `until`. */
export function earlyFilesGap(files: Edge, heads: Head[], missed: number | undefined, until: number): Gap | undefined {
  const { before } = files;
  const [last = -Infinity] = before;
  const setting = `source.backfill.until (${formatTime(until)})`;
  const ends =
    before.length > 0
      ? `The files end at ${formatTime(last)}, well before ${setting}`
      : `The files hold no event before ${setting}`;
  const remedy = `Add the missing files, or choose an earlier until. ${FROM_EMPTY_STATE}`;
  if (missed !== undefined)
    return { cause: `${ends}, and the topic has events in that gap, such as one of ${formatTime(missed)}`, remedy };
  const topicCoversSilence = heads.some(({ times }) => times.some((time) => time <= last));
  if (topicCoversSilence || until - last <= SILENCE_FACTOR * longestInterval(before)) return undefined;
  return { cause: `${ends}, so there may be a gap`, remedy, isSuspected: true };
}
