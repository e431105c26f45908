import { SCORE_WIDTH } from '../../../learning/key-layout.js';
import { type EarlyLabels, Stage } from '../../../records/early-labels.js';
import type { Rows } from '../../../records/features/rows.js';
import type { Loss } from '../../../records/spec.js';
import type { Batch } from '../../../records/stream/batch.js';
import { removeRows } from '../negatives.js';
import type { PassResults } from '../passes.js';
import type { BatchWorkspace, SampledRows } from '../workspace.js';
import { scoresOfEarlyRows } from './early-scores.js';
import type { HeldScores, Recalled } from './held-scores.js';
import { joined, type StagedBatch } from './staged-batch.js';

/* Turns a batch that was learned into the batch that is reported, in which every row has its complete label. */

export interface ReportContext {
  batch: Batch;
  workspace: BatchWorkspace;
  staged: StagedBatch;
  held: HeldScores;
  /** Set if the batch has follow-ups. */
  recalled: Recalled | undefined;
  champion: number;
  loss: Loss;
}

export interface Report extends Pick<PassResults, 'scores' | 'pulledScores'> {
  parsed: SampledRows;
  /** For each model, the follow-ups whose early release came before the model was added. */
  unseen: number[];
  earlyRows: number;
  /** The champion's scores of the early rows, against their early labels. */
  early: { seed: number; scores: Float32Array };
  /** The same, and its scores of the rows that have only one release. The present weights made all of these. */
  freshScores: Float32Array;
  scoredAt: number | undefined;
}

export function rowsWhere({ count, records }: Rows, batch: Batch, isWanted: (stage: number) => boolean): number[] {
  const { stages } = batch.early as EarlyLabels;
  const found: number[] = [];
  for (let row = 0; row < count; row++) if (isWanted(stages[records[row]])) found.push(row);
  return found;
}

/** Returns, for each model, a margin for each row of the first model. It is NaN if the model could not read the row. */
function marginsOf({ workspace }: ReportContext, scores: Float32Array[]): Float32Array[] {
  const main = workspace.encoder.rows;
  return workspace.batches.map(({ rows }, model) => {
    const margins = new Float32Array(main.count).fill(Number.NaN);
    for (let row = 0, own = 0; own < rows.count; row++) {
      if (main.records[row] !== rows.records[own]) continue;
      margins[row] = scores[model][SCORE_WIDTH * row];
      own++;
    }
    return margins;
  });
}

/** A row without a margin gets no label, which leaves it out of every figure. */
function scoresOf({ labels, weights }: StagedBatch, kept: number[], marginOf: (row: number) => number): Float32Array {
  const scores = new Float32Array(SCORE_WIDTH * kept.length);
  for (let index = 0; index < kept.length; index++) {
    const row = kept[index];
    const margin = marginOf(row);
    scores[SCORE_WIDTH * index] = Number.isNaN(margin) ? 0 : margin;
    scores[SCORE_WIDTH * index + 1] = Number.isNaN(margin) ? Number.NaN : labels[row];
    scores[SCORE_WIDTH * index + 2] = weights[row];
  }
  return scores;
}

/** Puts the reported margins where the model's `prediction` reads them. */
function showMargins(own: Rows, main: Rows, kept: number[], margins: Float32Array): void {
  const scores = own.kernel.view(Float32Array, 'scores');
  for (let index = 0, row = 0; row < own.count; index++) {
    if (main.records[index] !== own.records[row]) continue;
    scores[SCORE_WIDTH * row] = margins[kept[index]];
    row++;
  }
}

/**
 * Removes the early rows from the workspace, and gives the others their labels back. Call it before the push, because
 * rows that a shard has applied are never scored as new again.
 */
export async function report(context: ReportContext, passed: PassResults, parsed: SampledRows): Promise<Report> {
  const { batch, workspace, staged, held, recalled, champion, loss } = context;
  const { rows } = workspace.encoder;
  const early = rowsWhere(rows, batch, (stage) => stage === Stage.early);
  const kept = rowsWhere(rows, batch, (stage) => stage !== Stage.early);
  const followUps = rowsWhere(rows, batch, (stage) => stage === Stage.followUp);
  const margins = marginsOf(context, passed.scores);
  await held.hold(
    batch,
    early.map((row) => rows.records[row]),
    margins.map((own) => Float32Array.from(early, (row) => own[row])),
  );
  const earlyScores = scoresOfEarlyRows(staged, early, margins[champion], loss);
  const releasedOnce = rowsWhere(rows, batch, (stage) => stage !== Stage.early && stage !== Stage.followUp);
  const scoresOfOnce = scoresOf(staged, releasedOnce, (row) => margins[champion][row]);
  const isScored = (row: number): boolean => !Number.isNaN(margins[0][row]) && !Number.isNaN(staged.labels[row]);
  const unseen = margins.map((own, model) => {
    const wereRead = followUps.filter((row) => !Number.isNaN(own[row]));
    for (const [index, row] of followUps.entries()) own[row] = (recalled as Recalled).margins[model][index];
    return wereRead.filter((row) => Number.isNaN(own[row]) && isScored(row)).length;
  });
  rows.labels.set(staged.labels);
  rows.weights.set(staged.weights);
  if (early.length > 0) removeRows(rows, early);
  workspace.conformParses();
  showMargins(workspace.batches[champion].rows, rows, kept, margins[champion]);
  const onlyScored = [...kept.keys()].filter((row) => Number.isNaN(rows.labels[row]));
  const { pulledScores } = passed;
  return {
    scores: margins.map((own) => scoresOf(staged, kept, (row) => own[row])),
    pulledScores: pulledScores && scoresOf(staged, kept, (row) => pulledScores[SCORE_WIDTH * row]),
    parsed: parsed.onlyScored.length > 0 ? { ...parsed, onlyScored, leftOut: onlyScored.length } : parsed,
    unseen,
    earlyRows: early.length,
    early: { seed: (batch.early as EarlyLabels).seed, scores: earlyScores },
    freshScores: joined(earlyScores, scoresOfOnce),
    scoredAt: recalled?.scoredAt,
  };
}
