import { failure } from '../../base/errors.js';
import { countKeys, modelOnShards } from '../../parameter-server/client/model-transfer.js';
import { readMeter } from '../../parameter-server/rpc/traffic-meter.js';
import { sourceTraits } from '../interfaces/connector.js';
import { concludeExtensions, type RunningExtension, summarizeExtensions } from '../interfaces/run-context.js';
import type { Summary } from '../run-contract.js';
import { writeReport } from '../scoring/report.js';
import { testFiguresOf } from '../scoring/test-figures.js';
import type { PhaseSeconds } from '../workers/batch-result.js';
import type { TrainerResources } from './resources.js';

export function throwIfTooManyRejected({ config, view: { totals }, rejections }: TrainerResources): void {
  rejections.throwIfTooMany(totals.rejectedInAll, totals.records, config.input.maxRejectedShare);
  rejections.throwIfClassLost(totals);
}

function summarize({ config, view }: TrainerResources): Summary {
  const { totals, meter } = view;
  const statuses = view.shardStatuses();
  const time = Object.entries(totals.spent).map(([phase, seconds]) => [phase, Number(seconds.toFixed(3))]);
  return {
    ...totals.summary(),
    modelExamples: statuses.length > 0 ? Math.min(...statuses.map(({ examples }) => examples)) : undefined,
    keys: statuses.reduce((sum, { keys }) => sum + keys, 0),
    // Overlapping workers score rows that other workers have already learned, which flatters the figures.
    ...(config.training.partition === 'overlap' && {
      progressive: undefined,
      baseline: undefined,
      segments: undefined,
    }),
    latePushes: totals.latePushes || undefined,
    time: Object.fromEntries(time) as PhaseSeconds,
    wire: readMeter(meter),
  };
}

function noExamplesError({ view, rejections }: TrainerResources): Error {
  const hint =
    view.totals.unlabelled > 0
      ? 'In VW text a space must follow the label, as in "1 |f a"'
      : 'Check the data, input.filter and input.module';
  return failure(`The data holds no labelled example. ${rejections.first ?? hint}.`);
}

/** Ends an online run: checks what was learned, lets the extensions finish, writes the model and scores the test files. */
export async function conclude(
  resources: TrainerResources,
  extensions: RunningExtension[],
  hasModel: boolean,
): Promise<Summary> {
  const { options, shards, live, stop, source, assignments, testFiles, validation } = resources;
  await resources.predictions?.finish();
  const hasReadAll = source.isFinite && !stop.aborted;
  const isCutShort = stop.aborted && source.isFinite && !source.isLive;
  if (hasReadAll) throwIfTooManyRejected(resources);
  const summary: Summary = {
    ...summarize(resources),
    stopped: isCutShort || undefined,
    validation: validation?.summary(),
    ...summarizeExtensions(extensions),
  };
  if (!hasModel || isCutShort) return summary;

  if (hasReadAll && summary.modelExamples === 0) throw noExamplesError(resources);
  if (hasReadAll) await live.reachEnd();
  const end = { hasSourceEnded: source.isFinite, wasStopped: stop.aborted };
  Object.assign(summary, await concludeExtensions(extensions, end));
  if (options.out) Object.assign(summary, await live.writeServedModel(options.out));
  else if (source.isFinite) Object.assign(summary, await countKeys(shards.cluster));

  const test = testFiles && (await assignments.score(testFiles));
  if (test) {
    summary.test = testFiguresOf(test);
    for (const [index, model] of summary.models?.entries() ?? []) model.test = test.models[index];
  }
  if (options.report) {
    const progressive = summary.progressive && resources.view.totals.evaluation();
    await writeReport(options.report, modelOnShards(shards.cluster), [
      { kind: 'test', files: options.test ?? [], evaluation: test?.evaluation },
      { kind: 'progressive', files: sourceTraits(resources.config).paths ?? [], evaluation: progressive },
    ]);
  }
  return summary;
}
