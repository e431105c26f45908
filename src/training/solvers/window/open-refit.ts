import { join } from 'node:path';
import { suppliedOf } from '../../../learning/inference/computed-columns.js';
import { externalLabelsOf } from '../../../learning/inference/external-labels.js';
import type { ModelSpec } from '../../../records/spec.js';
import { type ColumnSurvey, withLeaksOf } from '../../late-columns/survey.js';
import { checkName } from '../../negotiation/spec.js';
import { Evaluator } from '../evaluator.js';
import type { FittedModel } from '../fitted-model.js';
import { digestOf } from '../saved-progress.js';
import { Refit, type RefitContext } from './refit.js';
import { WindowFolder } from './window-folder.js';

interface RefitOptions extends Omit<RefitContext, 'evaluator' | 'folder' | 'survey'> {
  fitted: FittedModel | undefined;
  startSurvey(spec: ModelSpec): ColumnSurvey;
  infer(): Promise<ModelSpec | undefined>;
}

/** Restores the window and the last fit from the state folder. Returns undefined if a stop precedes the first records. */
export async function openRefit({
  decoders,
  fitted,
  infer,
  startSurvey,
  ...context
}: RefitOptions): Promise<Refit | undefined> {
  const { config, totals, source } = context.input.context;
  const { dir } = config.state;
  const folder = dir ? new WindowFolder(join(dir, 'window')) : undefined;
  const stored = await folder?.load();
  if (stored) {
    checkName({ model: stored.header.name }, config);
    externalLabelsOf(config)?.checkSpec(stored.header.spec, `the window in ${dir}`);
    await source.restoreSections?.(stored.sections);
    await fitted?.restore();
  }
  // The window holds raw records, so it stays usable when changed settings need a new spec.
  const supplied = suppliedOf(config);
  const optional = [supplied, config.evaluation.baseline].filter((part) => part !== undefined);
  const settings = digestOf(config.input, config.model, ...optional);
  const inferred = stored?.header.settings === settings ? stored.header.spec : await infer();
  if (!inferred) return undefined;
  const spec = stored ? withLeaksOf(stored.header.spec, inferred) : inferred;
  totals.startWindow(spec.loss, config.evaluation);

  const evaluator = new Evaluator(spec, decoders, config.evaluation.by);
  const restoredFit = fitted?.model && { model: fitted.model, figures: {} };
  if (restoredFit) await evaluator.use(restoredFit.model);
  const header = { partitions: [], read: [], ...stored?.header, name: config.name, spec, settings };
  const refit = new Refit(
    { ...context, decoders, evaluator, folder, survey: startSurvey(spec) },
    header,
    stored?.chunks ?? [],
    restoredFit,
  );
  if (stored) context.log.info(`Restored a window of ${refit.windowExamples} examples from ${dir}`);
  return refit;
}
