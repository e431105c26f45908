import { setImmediate as nextTurn } from 'node:timers/promises';
import type { ProfiledColumn } from '../profile/columns.js';
import { type ColumnCounts, sumOfColumn } from '../profile/profile.js';
import type { TrainingProfile } from '../profile/training-profile.js';
import { type Difference, differenceOf, FIXED_SET_SHARE, MIN_VALUES, type TrainingCounts } from './differences.js';
import type { RequestWindow } from './request-window.js';
import { distance, mayLackValues, presentShare, sampledValues, unseenShare } from './statistics.js';

/** One ranking request has one context, which says nothing about the others'. */
const MIN_RANKING_REQUESTS = 5;

/** Each is a share from 0 to 1, and is absent while there are too few values to measure it. */
export interface ColumnFigures {
  missing?: number;
  unseen?: number;
  distance?: number;
}

export interface ColumnReport {
  column: ProfiledColumn;
  /** `unseen` and `distance` compare the recent records with the earlier ones. */
  training: ColumnFigures;
  /** `unseen` and `distance` compare the requests with training. */
  requests: ColumnFigures;
  /** Set if the column has more values than the profile knows, so that fewer may really be unseen. */
  isUnseenUpperBound?: boolean;
  difference?: Difference;
}

export interface DataReport {
  /** The numbers of sampled records. `training` is absent if the model has no profile. */
  sampled: { training?: number; requests: number };
  isTrainerBehind: boolean;
  columns: ColumnReport[];
  /** The fields of the sampled requests that the model does not know. */
  unknownFields: string[];
}

export interface RequestWindows {
  instances: RequestWindow;
  candidates: RequestWindow;
}

const missingShare = (counts: ColumnCounts): number | undefined =>
  counts.records > 0 ? Math.max(0, 1 - presentShare(counts)) : undefined;

/** Times have no values in a profile, only a missing rate. */
const isComparable = (counts: ColumnCounts): boolean =>
  sampledValues(counts) >= MIN_VALUES && (counts.valueCount > 0 || counts.bins.size > 0);

function compare(counts: ColumnCounts, known: ColumnCounts, reference: ColumnCounts): ColumnFigures {
  if (!isComparable(counts) || !isComparable(known)) return {};
  return {
    unseen: unseenShare(counts, known),
    distance: isComparable(reference) ? distance(counts, reference) : undefined,
  };
}

function reportOn(column: ProfiledColumn, profile: TrainingProfile | undefined, windows: RequestWindows): ColumnReport {
  const { key } = column;
  const { instances, candidates } = windows;
  const requests = sumOfColumn([...instances.profiles, ...candidates.profiles], key);
  if (!profile) return { column, training: {}, requests: { missing: missingShare(requests) } };
  const { stream, isBehind } = profile.state;
  const training: TrainingCounts = {
    whole: sumOfColumn([profile.earlier, ...profile.recent], key),
    earlier: sumOfColumn([profile.earlier], key),
    recent: sumOfColumn(profile.recent, key),
    isStream: stream !== undefined,
  };
  const { whole, earlier, recent } = training;
  // Once a stream has outgrown the rolling window, its figures are of the latest records, as those of its quality are.
  const current = stream && whole.records > stream.windowExamples ? recent : whole;
  const differenceIn = (window: RequestWindow, isStrict: boolean): Difference | undefined =>
    isBehind ? undefined : differenceOf(column, sumOfColumn(window.profiles, key), training, isStrict);
  const movement = compare(recent, earlier, earlier);
  return {
    column,
    isUnseenUpperBound: mayLackValues(whole) && (movement.unseen ?? 0) >= FIXED_SET_SHARE,
    training: { missing: missingShare(current), ...movement },
    requests: { missing: missingShare(requests), ...compare(requests, whole, current) },
    difference:
      differenceIn(instances, false) ??
      (candidates.requests >= MIN_RANKING_REQUESTS ? differenceIn(candidates, true) : undefined),
  };
}

/** Compares the columns one at a time, so that requests are answered in between. */
export async function buildReport(
  columns: ProfiledColumn[],
  profile: TrainingProfile | undefined,
  windows: RequestWindows,
): Promise<DataReport> {
  const { instances, candidates } = windows;
  const parts = profile && [profile.earlier, ...profile.recent];
  const report: DataReport = {
    sampled: {
      training: parts?.reduce((sum, { sampled }) => sum + sampled, 0),
      requests: instances.sampled + candidates.sampled,
    },
    isTrainerBehind: profile?.state.isBehind === true,
    columns: [],
    unknownFields: [...new Set([...instances.unknownFields, ...candidates.unknownFields])],
  };
  for (const column of columns) {
    report.columns.push(reportOn(column, profile, windows));
    await nextTurn();
  }
  return report;
}
