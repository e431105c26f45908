import { quote } from '../../../base/errors.js';
import { SILENT_LOG } from '../../../base/log.js';
import { describeLayout } from '../../../records/formats/detect.js';
import { Parser, type Records } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import { Rejections } from '../../../training/input/rejections/rejections.js';
import { describeLeak } from '../../../training/late-columns/report.js';
import { ColumnSurvey } from '../../../training/late-columns/survey.js';
import { columnLines } from '../../../training/negotiation/column-lines.js';
import type { InferenceContext } from '../../../training/negotiation/context.js';
import { indented, printReport } from '../output.js';
import { computedValuesIn } from './computed.js';

const RECORDS_SHOWN = 3;
const FEATURES_SHOWN = 60;
const REJECTIONS_SHOWN = 5;

function describeRow({ rows }: Parser['encoder'], row: number, names: string[], hasExternalLabel: boolean): string[] {
  const start = rows.starts[row];
  const count = rows.starts[row + 1] - start;
  const features = names.slice(start, start + Math.min(count, FEATURES_SHOWN)).map((name, index) => {
    const value = rows.values[start + index];
    return name.slice(0, 80) + (value === 1 ? '' : `:${Number(value.toPrecision(4))}`);
  });
  const ellipsis = count > features.length ? '  ...' : '';
  const ownLabel = Number.isNaN(rows.labels[row]) ? 'no label' : `label ${rows.labels[row]}`;
  const facts = [hasExternalLabel ? 'labelled by its outcome' : ownLabel];
  if (rows.weights[row] !== 1) facts.push(`weight ${rows.weights[row]}`);
  if (rows.ids.has(row)) facts.push(`id ${quote(rows.ids.get(row) as string)}`);
  return [
    `Record ${rows.records[row] + 1}: ${facts.join(', ')}, ${count} features`,
    `  ${features.join('  ')}${ellipsis}`,
  ];
}

/** Prints how the first records are read, for `freshet check`. It fails if too many of them are bad. */
export async function previewRecords(records: Records, given: ModelSpec, context: InferenceContext): Promise<void> {
  const { decoders, config, source, log } = context;
  const survey = new ColumnSurvey(given, decoders, SILENT_LOG);
  if (survey.wants(records.layout)) await survey.observe(records);
  const spec = survey.decide();
  const names: string[] = [];
  const parser = new Parser(spec, 'learn', decoders, names);
  const { rejected, filtered, next: parsed } = parser.parse(records);
  const { encoder } = parser;
  await printReport(`Format: ${describeLayout(records.layout)}; ${spec.loss} loss`, indented(columnLines(spec)));
  for (const leak of survey.withheld().leaking) await printReport(`Warning: ${describeLeak(leak)}`);
  const decided = spec.columns.slice(given.columns.length).map(({ name }) => name);
  for (const name of [...decided, ...encoder.catalog.takeNewColumns()])
    await printReport(`  new column ${quote(name)}: starts from zero`);
  const computedValuesOf = computedValuesIn(records, spec, decoders);
  for (let row = 0; row < Math.min(RECORDS_SHOWN, encoder.rows.count); row++)
    await printReport(
      describeRow(encoder, row, names, Boolean(records.labels)),
      computedValuesOf(encoder.rows.records[row]),
    );
  if (spec.declared.filter) await printReport(`The filter drops ${filtered.length} of the first ${parsed} records`);
  const shown = rejected.slice(0, REJECTIONS_SHOWN);
  await printReport(
    `${rejected.length} of the first ${parsed} records are bad`,
    shown.map(({ record, reason, message }) => `  record ${record + 1} (${reason}): ${message}`),
  );
  const rejections = new Rejections(log);
  rejections.first = rejected[0]?.message;
  rejections.throwIfTooMany(
    rejected.length,
    parsed,
    config.input.maxRejectedShare ?? (source.isFinite ? undefined : 0.5),
  );
}
