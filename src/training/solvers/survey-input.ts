import type { ModelSpec } from '../../records/spec.js';
import type { FileSet } from '../../records/stream/file-set.js';
import type { ColumnSurvey } from '../late-columns/survey.js';
import type { SolverInput } from './solver-input.js';

/** Data that can be read only once is surveyed up to this size, and is held in memory until the fit takes it. */
const MAX_HELD_BYTES = 256 << 20;

async function surveyFiles(files: FileSet, survey: ColumnSurvey, spec: ModelSpec, stop: AbortSignal): Promise<void> {
  for (const pieces of files.readEach(stop, spec)) {
    for await (const { layout, bytes, spans } of pieces) {
      if (!survey.wants(layout)) break;
      await survey.observe({ layout, bytes, count: spans.count, starts: spans.starts, ends: spans.ends });
    }
  }
}

/** Reads a finite source before its fit, and returns the spec with its late columns decided. */
export async function surveyInput(input: SolverInput, survey: ColumnSurvey): Promise<ModelSpec> {
  const { source, stop } = input.context;
  const { spec } = survey;
  if (!survey.mayFindColumns) return spec;
  if ('readEach' in source && !source.isLive) await surveyFiles(source as FileSet, survey, spec, stop);
  else {
    let bytes = 0;
    for await (const batch of input.preview(spec)) {
      if (!survey.wants(batch.layout)) break;
      await survey.observe(batch);
      bytes += batch.bytes.length;
      if (bytes >= MAX_HELD_BYTES) break;
    }
  }
  return survey.conclude();
}
