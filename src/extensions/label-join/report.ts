import { quote } from '../../base/errors.js';
import { inputsNamedIn, misspeltNames } from '../../learning/inference/named-columns.js';
import { ExternalLabel } from '../../records/external-labels.js';
import { DROPPED, type KeyTimeReader, VALID } from '../../records/key-time/reader.js';

/** What `freshet check` prints about a join. Any problem fails the check. */
export interface JoinReport {
  lines: string[];
  warnings: string[];
  problems: string[];
}

const MAX_DATE = 8.64e15;
/** Fewer records may all be of one kind of event, and lack the columns of another. */
const RECORDS_THAT_SHOW_COLUMNS = 100;

export const formatTime = (time: number): string =>
  Math.abs(time) <= MAX_DATE ? new Date(time).toISOString() : String(time);

/** Reports on the rows that the key reader has just read. */
export function describeSample(
  side: string,
  keyReader: KeyTimeReader,
  count: number,
  { lines, problems }: JoinReport,
): void {
  const rows = Array.from({ length: count }, (_, row) => row).filter((row) => keyReader.statuses[row] !== DROPPED);
  const valid = rows.filter((row) => keyReader.statuses[row] === VALID);
  const bad = rows.filter(
    (row) => keyReader.statuses[row] !== VALID && keyReader.statuses[row] !== ExternalLabel.heartbeat,
  );
  const [key] = keyReader.keyTexts;
  const first =
    valid[0] === 0 && key ? `; the first has key ${quote(key)} and time ${formatTime(keyReader.times[0])}` : '';
  const heartbeats = rows.length - valid.length - bad.length;
  lines.push(
    `  ${side}: of ${rows.length} records, ${valid.length} have a key and a time, ${heartbeats} are heartbeats and ${bad.length} are bad${first}`,
  );
  if (side === 'outcomes') {
    const inputs = inputsNamedIn({ declared: keyReader.settings }, 'outcomes.input');
    const isStrict = count - heartbeats >= RECORDS_THAT_SHOW_COLUMNS;
    if (inputs.length > 0)
      problems.push(...misspeltNames(inputs, { names: keyReader.fieldNames(), isStrict, mayGrow: false }));
  }
  const { value, id } = keyReader.settings;
  const isInNone = (numbers: Float64Array): boolean =>
    valid.length > 0 && valid.every((row) => Number.isNaN(numbers[row]));
  if (value && isInNone(keyReader.values))
    problems.push(`None of these ${side} has a value in ${quote(value)}. Check outcomes.value.`);
  if (id && isInNone(keyReader.ids))
    problems.push(`None of these ${side} has an id in ${quote(id)}, so repeats would add up. Check outcomes.id.`);
  if (bad.length === 0) return;
  const { message } = keyReader.rejectionOf(bad[0]);
  if (bad.length > valid.length) problems.push(`Most of the ${side} cannot be joined: ${message}.`);
  else lines.push(`    record ${bad[0] + 1}: ${message}`);
}
