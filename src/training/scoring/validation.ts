import type { Log } from '../../base/log.js';
import { lossFigureOf } from '../../learning/evaluation/loss-figure.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import { formatFigures } from '../monitoring/progress.js';
import type { TrainingConfig } from '../settings/training.js';

export interface ValidationSummary {
  /** Epochs count from 1. */
  epochs: ({ epoch: number } & Figures)[];
  bestEpoch: number;
  stoppedEarly: boolean;
}

const lossOf = (figures: Figures): number => figures.custom?.loss ?? lossFigureOf(figures) ?? Infinity;

/**
 * Scores the model after each epoch, and decides when to stop early. It outlives interruptions, which may repeat an
 * epoch.
 */
export class Validation {
  private readonly epochs: ValidationSummary['epochs'] = [];
  private best: { epoch: number; loss: number } | undefined;
  /** The furthest epoch that has begun, from 0. */
  private current = -1;
  private isOver = false;

  constructor(
    private readonly training: TrainingConfig,
    /** Called only while no batch is in flight. */
    private readonly score: () => Promise<Figures>,
    private readonly log: Log,
  ) {}

  /** Returns whether the epoch should be learned. */
  begin(epoch: number): boolean {
    if (!this.isOver && Number.isFinite(epoch)) this.current = Math.max(this.current, epoch);
    return epoch <= this.current;
  }

  isDueBefore(epoch: number): boolean {
    return this.current < epoch && this.current >= (this.epochs.at(-1)?.epoch ?? 0);
  }

  async run(): Promise<void> {
    const { patience = Infinity, minGain = 0 } = this.training.validation ?? {};
    const figures = await this.score();
    const epoch = this.current + 1;
    const loss = lossOf(figures);
    this.epochs.push({ epoch, ...figures });
    this.log.info(`Validation after epoch ${epoch}: ${formatFigures(figures)}`);
    if (!this.best || loss < this.best.loss - minGain) this.best = { epoch, loss };
    this.isOver = epoch - this.best.epoch >= patience && epoch < this.training.epochs;
    if (this.isOver)
      this.log.info('Stopping early: the validation loss has stopped falling', { bestEpoch: this.best.epoch });
  }

  summary(): ValidationSummary | undefined {
    return this.best && { epochs: this.epochs, bestEpoch: this.best.epoch, stoppedEarly: this.isOver };
  }
}
