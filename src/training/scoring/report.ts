import { Readable } from 'node:stream';
import { writeAtomically } from '../../base/storage/files.js';
import type { Evaluation } from '../../learning/evaluation/evaluation.js';
import type { Model } from '../../learning/model.js';
import { strongestOf } from '../../learning/strongest.js';
import { supports } from '../../records/model-input.js';
import { allExtensions } from '../interfaces/extension.js';
import type { EvaluationReport, ReportedExamples } from './report-contents.js';

const FEATURES_LISTED = 20;

/** Writes the file of `--report`. Sets without an evaluation are left out. */
export async function writeReport(
  path: string,
  model: Model,
  sets: (Omit<ReportedExamples, 'evaluation'> & { evaluation: Evaluation | undefined })[],
): Promise<void> {
  const { name, examples, spec } = model;
  const report: EvaluationReport = {
    name,
    examples,
    type: spec.type,
    loss: spec.loss,
    writtenAt: Date.now(),
    strongest: await strongestOf(model, FEATURES_LISTED),
    isRankedByGain: supports(spec.type, 'rawValues'),
    sets: sets.flatMap(({ evaluation, ...set }) => (evaluation ? { ...set, evaluation } : [])),
  };
  const renderer = allExtensions().find((extension) => extension.renderReport);
  if (!renderer?.renderReport) throw new TypeError('No extension renders reports');
  await writeAtomically(path, Readable.from([Buffer.from(await renderer.renderReport(report))]));
}
