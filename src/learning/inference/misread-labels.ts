import { quote } from '../../base/errors.js';
import { declaredRole } from '../../records/features/columns.js';
import { MissingValues } from '../../records/features/missing.js';
import { toNumber } from '../../records/features/numbers.js';
import { PositiveSpellings, secondSpellingProblem } from '../../records/features/positive-spellings.js';
import { RawRecord } from '../../records/features/raw-record.js';
import type { Decoders, Records, Rejected } from '../../records/parser.js';
import { RecordReader } from '../../records/record-reader.js';
import { Rejection } from '../../records/rejection.js';
import type { ModelSpec } from '../../records/spec.js';
import { isBinary } from '../losses.js';
import { STRAY_SHARE, TRUSTED_VALUES } from './data-warnings.js';

/* Looks at the labels that the first records were rejected for, to tell stray records from a class that would be lost. */

const LABELS_SHOWN = 5;

function labelTexts(spec: ModelSpec, sample: Records, records: number[], decoders: Decoders): string[] {
  const raw = new RawRecord();
  const reader = new RecordReader(raw, spec.limits, decoders);
  const missing = new MissingValues(spec.declared.missing);
  const column = spec.columns.find(({ name }) => declaredRole(spec.declared, name) === 'label')?.name ?? '';
  reader.open(sample);
  const texts = records.map((record) => {
    raw.begin();
    try {
      reader.read(record);
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
    }
    return raw.labelText ?? raw.cells.get(column)?.[0] ?? '';
  });
  return texts.filter((text) => !missing.has(text));
}

/** Returns each text with its count, the commonest first. */
function tally(texts: string[]): [text: string, count: number][] {
  const counts = new Map<string, number>();
  for (const text of texts) counts.set(text, (counts.get(text) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

function secondSpelling(positive: string[], unread: [string, number][]): string | undefined {
  const spellings = new PositiveSpellings(positive);
  for (const [text, count] of unread) {
    const resembled = spellings.resembledBy(text);
    if (resembled !== undefined && count > 1) return `input.positive: ${secondSpellingProblem(text, resembled)}.`;
  }
  return undefined;
}

/** Whether the labels that were read are of one class, and the commonest unread label is probably the other. */
function isClassLost([text, count]: [string, number], labels: number[]): boolean {
  if (labels.length === 0 || labels.some((label) => label !== labels[0])) return false;
  // Many negatives and no positive are usual, but the reverse means that 1 is not "yes".
  if (labels[0] === 1 && labels.length >= TRUSTED_VALUES && Number.isInteger(toNumber(text))) return true;
  return count > Math.max(1, STRAY_SHARE * labels.length);
}

/** Returns an error message if the rejected labels are a class, or a second spelling of one. `labels` were accepted. */
export function refusalOfUnreadLabels(
  spec: ModelSpec,
  sample: Records,
  decoders: Decoders,
  rejected: Rejected[],
  labels: number[],
): string | undefined {
  const { positive, negative } = spec.declared;
  const records = rejected.filter(({ reason }) => reason === 'label').map(({ record }) => record);
  if (!isBinary(spec.loss) || negative || records.length === 0) return undefined;
  const unread = tally(labelTexts(spec, sample, records, decoders));
  if (positive) return secondSpelling(positive, unread);
  if (unread.length === 0 || !isClassLost(unread[0], labels)) return undefined;
  const rejectedRecords = new Set(rejected.map(({ record }) => record));
  const accepted = Array.from({ length: sample.count }, (_, record) => record).filter(
    (one) => !rejectedRecords.has(one),
  );
  const values = [...tally(labelTexts(spec, sample, accepted, decoders)), ...unread];
  const listed = values.slice(0, LABELS_SHOWN).map(([text, count]) => `${quote(text)} (${count})`);
  return `The first labels are ${listed.join(', ')}. Only one class among them is known as yes or no, so the model would learn nothing. List the positive labels in input.positive, or use --loss softmax for classes and --loss squared for amounts.`;
}
