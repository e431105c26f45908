import { existsSync } from 'node:fs';
import { FreshetError, quote } from '../../base/errors.js';
import { partitionName } from '../../kafka/client/leaders.js';
import { isSolverType } from '../../learning/model-type.js';
import { foldName } from '../../records/features/column-names.js';
import { describeLayout } from '../../records/formats/detect.js';
import type { Partition } from '../../records/stream/partition.js';
import type { CheckReport } from '../../training/interfaces/extension.js';
import type { BackfillContext } from './context.js';
import { formatTime } from './figures.js';
import { BackfillFiles } from './files.js';
import { type Gap, retentionGap } from './gaps.js';
import { describeRefusal, type Handover, stopsRun, type TopicStart } from './handover.js';
import { hasBegun } from './marker.js';
import type { TopicProbe } from './topic-probe.js';

const TOPIC_TIMEOUT_MS = 30_000;
const SCAN_TIMEOUT_MS = 20_000;
const MAX_COLUMNS_NAMED = 10;

type CheckContext = BackfillContext & { probe: TopicProbe; handover: Handover };

function describeTopic({ layout, heads }: TopicStart): string {
  const oldest = heads.reduce((earliest, { times }) => Math.min(earliest, ...times), Infinity);
  if (!layout || oldest === Infinity) return '  topic: no events yet';
  return `  topic: read as ${describeLayout(layout)}; its oldest events begin at ${formatTime(oldest)}`;
}

function describeSurplus(place: string, columns: string[], others: string[]): string[] {
  const shared = new Set(others.map(foldName));
  const surplus = columns.filter((column) => !shared.has(foldName(column))).slice(0, MAX_COLUMNS_NAMED);
  if (others.length === 0 || surplus.length === 0) return [];
  return [`Warning: only the first records of ${place} have a value in ${surplus.map(quote).join(', ')}`];
}

/** Adds a line about the files to the report, and returns the gaps. */
async function inspectFiles(
  files: BackfillFiles,
  topic: TopicStart,
  report: CheckReport,
  context: CheckContext,
): Promise<Gap[]> {
  const { handover, settings } = context;
  const signal = AbortSignal.timeout(SCAN_TIMEOUT_MS);
  const edge = await handover.scanFiles(files, signal);
  const gaps = await handover.findGaps(edge, topic, signal);
  if (signal.aborted) {
    report.lines.push('  files: too large to find their end here. The run looks for a gap once it has read them');
    return [retentionGap(topic.heads, settings.until) ?? []].flat();
  }
  const [last] = edge.before;
  const end =
    last === undefined ? 'no event before that time' : `their last event before that time is of ${formatTime(last)}`;
  report.lines.push(`  files: ${end}${edge.after.length > 0 ? '; their later events are left out' : ''}`);
  return gaps;
}

async function inspect(stored: Partition[], report: CheckReport, context: CheckContext): Promise<void> {
  const { handover, probe } = context;
  const signal = AbortSignal.timeout(TOPIC_TIMEOUT_MS);
  const files = await BackfillFiles.open(context, new AbortController().signal);
  const topic = await handover.inspectTopic(stored, undefined, signal);
  if (!files || signal.aborted) {
    report.lines.push('Warning: the topic’s oldest records did not arrive in time, so gaps were not looked for');
    return;
  }
  report.lines.push(describeTopic(topic));
  for (const gap of await inspectFiles(files, topic, report, context)) {
    if (stopsRun(gap, context)) report.problems.push(describeRefusal(gap));
    else report.lines.push(`Warning: ${gap.cause}.`);
  }
  report.lines.push(...describeSurplus('the files', files.columns, probe.columns));
  report.lines.push(...describeSurplus('the topic', probe.columns, files.columns));
}

/** Does for `freshet check` what a run does before it begins and before it hands over. */
export async function checkBackfill(context: CheckContext, stored: Partition[]): Promise<CheckReport> {
  const { settings, figures, config } = context;
  const heading = `Backfill: events with ${quote(settings.time)} before ${figures.until} come from the files`;
  const report: CheckReport = { lines: [heading], problems: [] };
  const firstPartitions = context.kafka.topic.map((topic) => partitionName(topic, 0));
  const hasTopicPositions = stored.some(({ name }) => firstPartitions.includes(name));
  if (hasBegun(stored, settings) && hasTopicPositions) {
    report.lines.push('  the state has gone on to the topic, so the files are not checked');
    return report;
  }
  try {
    await inspect(stored, report, context);
  } catch (error) {
    if (!(error instanceof FreshetError)) throw error;
    report.problems.push(error.message);
  }
  // A solver's state is not opened here, and may hold the finished backfill.
  if (isSolverType(config.model.type) && config.state.dir && existsSync(config.state.dir))
    report.lines.push(
      ...report.problems.splice(0).map((problem) => `Warning, if the backfill is unfinished: ${problem}`),
    );
  return report;
}
