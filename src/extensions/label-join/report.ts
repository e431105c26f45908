import { quote } from '../../base/errors.js';
import { Joined } from '../../records/source-labels.js';
import { DROPPED, SOUND, type Stamps } from '../../records/stamps/stamps.js';

/** What "freshet check" says of a join. A problem fails it. */
export interface JoinReport {
  lines: string[];
  warnings: string[];
  problems: string[];
}

const MAX_DATE = 8.64e15;

export const formatTime = (time: number): string =>
  Math.abs(time) <= MAX_DATE ? new Date(time).toISOString() : String(time);

/** Reports on the rows that `stamps` has just read. */
export function describeSample(side: string, stamps: Stamps, count: number, { lines, problems }: JoinReport): void {
  const rows = Array.from({ length: count }, (_, row) => row).filter((row) => stamps.faults[row] !== DROPPED);
  const sound = rows.filter((row) => stamps.faults[row] === SOUND);
  const bad = rows.filter((row) => stamps.faults[row] !== SOUND && stamps.faults[row] !== Joined.heartbeat);
  const [key] = stamps.keyTexts;
  const first =
    sound[0] === 0 && key ? `; the first has key ${quote(key)} and time ${formatTime(stamps.times[0])}` : '';
  const heartbeats = rows.length - sound.length - bad.length;
  lines.push(
    `  ${side}: of ${rows.length} records, ${sound.length} have a key and a time, ${heartbeats} are heartbeats and ${bad.length} are bad${first}`,
  );
  if (bad.length === 0) return;
  const { message } = stamps.rejectionOf(bad[0]);
  if (bad.length > sound.length) problems.push(`Most of the ${side} cannot be joined: ${message}.`);
  else lines.push(`    record ${bad[0] + 1}: ${message}`);
}
