import { usageError } from '../../../base/errors.js';
import { externalLabelsOf } from '../../../learning/inference/external-labels.js';
import { ExternalLabel, externalLabelRejection } from '../../../records/external-labels.js';
import { traitsOf } from '../../../records/loss-table.js';
import { Rejection } from '../../../records/rejection.js';
import { type BadRecord, locationOf, type Piece } from '../../../records/stream/source.js';
import { Predictors } from '../../../serving/predictors.js';
import { UnknownFieldLog } from '../../../serving/unknown-fields.js';
import { Rejections } from '../../../training/input/rejections/rejections.js';
import type { ModelOnFiles, PrintedEvaluation } from '../../../training/scoring/model-on-files.js';
import { CandidateScorer } from './candidate-scorer.js';
import { OffPolicyEstimator } from './estimator.js';
import { type LoggedDecision, readLoggedDecision } from './logged-decision.js';
import { describeEstimates, type LeftOut, lackingHistoryReason, type OffPolicySummary } from './report.js';

const textOf = ({ bytes, spans }: Piece, record: number): Buffer =>
  Buffer.from(bytes.buffer, bytes.byteOffset + spans.starts[record], spans.ends[record] - spans.starts[record]);

function badRecordOf(piece: Piece, record: number, { reason, message }: Rejection): BadRecord {
  const { provenance, spans } = piece;
  const at = locationOf(provenance, spans.offsets[record], spans.places[record]);
  return { at, reason, message, bytes: textOf(piece, record) };
}

/** Returns what a joined entry has earned, or undefined if the join has dropped it. */
function rewardOf({ labels, labelValues }: Piece, record: number): number | undefined {
  const label = labels?.[record] as number;
  if (label === ExternalLabel.dropped || label === ExternalLabel.heartbeat) return undefined;
  if (label > ExternalLabel.positive) throw externalLabelRejection(label);
  return labelValues?.[record] ?? label;
}

/** Takes the pieces of a log that has been joined to its outcomes. */
class LogEvaluation {
  readonly leftOut: LeftOut = { retries: 0, filtered: 0, rejected: 0, withoutCandidates: 0, withoutHistory: 0 };
  private readonly estimator = new OffPolicyEstimator();
  private lackingColumn: string | undefined;

  constructor(
    private readonly scorer: CandidateScorer,
    private readonly predictsRewards: boolean,
  ) {}

  /** Returns the bad records of the piece. */
  async take(piece: Piece): Promise<BadRecord[]> {
    const bad: BadRecord[] = [];
    const usable: (LoggedDecision & { record: number; reward: number })[] = [];
    for (let record = 0; record < piece.spans.count; record++) {
      try {
        const decision = this.read(piece, record);
        if (decision) usable.push({ ...decision, record });
      } catch (error) {
        if (!(error instanceof Rejection)) throw error;
        bad.push(badRecordOf(piece, record, error));
      }
    }
    for (const [index, predictions] of (await this.scorer.score(usable)).entries()) {
      if (predictions instanceof Rejection) bad.push(badRecordOf(piece, usable[index].record, predictions));
      else this.observe(usable[index], predictions);
    }
    this.leftOut.rejected += bad.length;
    return bad;
  }

  summary(): OffPolicySummary {
    const { leftOut, lackingColumn } = this;
    const figures = this.estimator.figures();
    if (figures.cannotTell && lackingColumn !== undefined && leftOut.withoutHistory > figures.decisions)
      figures.cannotTell.reason = lackingHistoryReason(lackingColumn);
    return { ...figures, leftOut };
  }

  private read(piece: Piece, record: number): (LoggedDecision & { reward: number }) | undefined {
    const reward = rewardOf(piece, record);
    if (reward === undefined) return this.leaveOut('filtered');
    const decision = readLoggedDecision(textOf(piece, record));
    if (!decision) return this.leaveOut('withoutCandidates');
    const lacking = this.scorer.lackingColumn(decision);
    this.lackingColumn ??= lacking;
    return lacking === undefined ? { ...decision, reward } : this.leaveOut('withoutHistory');
  }

  private leaveOut(cause: keyof LeftOut): undefined {
    this.leftOut[cause]++;
  }

  /** Like a server that does not explore, the model takes the first of the candidates with the highest prediction. */
  private observe({ choice, chances, reward }: LoggedDecision & { reward: number }, predictions: number[]): void {
    const highest = predictions.reduce((most, prediction) => Math.max(most, prediction));
    const own = predictions.indexOf(highest);
    this.estimator.add({
      reward,
      isMatch: own === choice,
      chance: chances[own],
      wasRandom: chances[choice] < 1,
      expected: this.predictsRewards ? highest : undefined,
    });
  }
}

async function isDecisionLog({ files, model }: ModelOnFiles): Promise<boolean> {
  for await (const sample of files.samples(model.spec, new AbortController().signal))
    return sample.read().layout.isDecisionLog === true;
  return false;
}

/** Estimates from a decision log what a model's choices would have earned. It returns undefined for other files. */
export async function evaluateLog(job: ModelOnFiles): Promise<PrintedEvaluation | undefined> {
  if (!(await isDecisionLog(job))) return undefined;
  const { model, config, log } = job;
  const { predicts } = traitsOf(model.spec.loss);
  if (!externalLabelsOf(config))
    throw usageError(
      'The data is a decision log, which has no rewards. Add --outcomes FILE, with --pipeline or --set outcomes.wait=DURATION.',
    );
  if (job.files.isLive) throw usageError('A decision log cannot be evaluated from a pipe. Save it to a file.');
  if (predicts === 'classes')
    throw usageError('A model of several classes has no one score to choose by. Use another.');
  if ((model.spec.feed ?? model.spec.layout).isDecisionLog)
    log.warn(
      'The model has learned from a decision log. If it has learned these decisions, the estimates are too high',
    );
  const scorer = new CandidateScorer(await new Predictors().load(model), new UnknownFieldLog(log));
  const evaluation = new LogEvaluation(scorer, predicts === 'mean');
  const rejections = new Rejections(log);
  let records = 0;
  const pieces = job.readJoined({
    spec: model.spec,
    signal: new AbortController().signal,
    reject: (record) => rejections.take([record]),
    countFiltered(count) {
      evaluation.leftOut.retries += count;
    },
  });
  for await (const piece of pieces) {
    records += piece.spans.count;
    await rejections.take(await evaluation.take(piece));
  }
  rejections.throwIfTooMany(evaluation.leftOut.rejected, records, config.input.maxRejectedShare);
  const summary = evaluation.summary();
  return { summary, lines: describeEstimates(summary) };
}
