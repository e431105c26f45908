import { SCORE_WIDTH } from '../../../learning/key-layout.js';
import { Stage } from '../../../records/early-labels.js';
import type { Rows } from '../../../records/features/rows.js';
import type { Batch } from '../../../records/stream/batch.js';
import type { EarlyScores, RowPositions } from '../../interfaces/early-scores.js';
import { removeRows } from '../negatives.js';
import type { PassResults } from '../passes.js';
import type { BatchWorkspace, SampledRows } from '../workspace.js';
import type { StagedBatch } from './staged-batch.js';

/* Turns a batch that was learned into the batch that is reported, in which every row has its complete label. */

export interface ReportContext {
  batch: Batch;
  workspace: BatchWorkspace;
  staged: StagedBatch;
  store: EarlyScores;
  modelIds: number[];
  champion: number;
}

export interface Report extends Pick<PassResults, 'scores' | 'pulledScores'> {
  parsed: SampledRows;
  /** For each model, the follow-ups whose early release came before the model was added. */
  unseen: number[];
  earlyRows: number;
  scoredAt: number | undefined;
}

/** `chosen` lists rows in ascending order. */
function positionsOf({ ranges, offsets, places }: Batch, { records }: Rows, chosen: number[]): RowPositions[] {
  let next = 0;
  return ranges.flatMap(({ provenance }, index) => {
    const end = ranges[index + 1]?.firstRecord ?? Infinity;
    const first = next;
    while (next < chosen.length && records[chosen[next]] < end) next++;
    if (next === first || !('topic' in provenance)) return [];
    const own = chosen.slice(first, next);
    return {
      partition: `${provenance.topic}/${provenance.partition}`,
      offsets: Float64Array.from(own, (row) => offsets[records[row]]),
      rows: Float64Array.from(own, (row) => places[records[row]]),
    };
  });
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

/** Stores the margins of the early rows, and replaces those of the follow-ups by the stored ones. Returns their time. */
async function exchangeMargins(
  context: ReportContext,
  margins: Float32Array[],
  early: number[],
): Promise<number | undefined> {
  const { batch, workspace, staged, store, modelIds } = context;
  const { rows } = workspace.encoder;
  // A replay's margins may come from weights that have learned the rows.
  if (early.length > 0 && !batch.isReplay) {
    const held = margins.map((all) => Float32Array.from(early, (row) => all[row]));
    await store.hold(positionsOf(batch, rows, early), modelIds, held);
  }
  const followUps = staged.rowsAt(Stage.followUp);
  if (followUps.length === 0) return undefined;
  const recalled = await store.recall(positionsOf(batch, rows, followUps), modelIds);
  for (const [model, held] of recalled.margins.entries())
    for (let index = 0; index < followUps.length; index++) margins[model][followUps[index]] = held[index];
  return recalled.scoredAt;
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
  const { workspace, staged, champion } = context;
  const { rows } = workspace.encoder;
  const early = staged.rowsAt(Stage.early);
  const kept = [...staged.labels.keys()].filter((row) => staged.stageOf(row) !== Stage.early);
  const margins = marginsOf(context, passed.scores);
  const scoredAt = await exchangeMargins(context, margins, early);
  const isUnseen = (own: Float32Array, row: number): boolean =>
    staged.stageOf(row) === Stage.followUp &&
    Number.isNaN(own[row]) &&
    !Number.isNaN(margins[0][row] + staged.labels[row]);
  const unseen = margins.map((own) => kept.filter((row) => isUnseen(own, row)).length);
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
    scoredAt,
  };
}
