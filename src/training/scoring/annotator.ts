import type { Annotations } from '../../learning/evaluation/breakdown.js';
import { withDecisions } from '../../records/features/later-columns.js';
import type { Rows } from '../../records/features/rows.js';
import type { Decoders, Records } from '../../records/parser.js';
import type { InferredColumn, ModelSpec } from '../../records/spec.js';
import { SegmentReader } from './segment-reader.js';

/** Collects the baseline's score and the values of `evaluation.by` for the rows of each batch. */
export class Annotator {
  private decisions: InferredColumn[] = [];
  private segments: SegmentReader | undefined;

  constructor(
    private readonly spec: ModelSpec,
    private readonly columns: string[],
    private readonly decoders: Decoders,
  ) {}

  /** `decisions` are those about late columns that the rows were read with. */
  annotate(records: Records, rows: Rows, decisions = this.decisions): Annotations | undefined {
    const baselines = rows.baselines?.slice(0, rows.count);
    if (rows.count === 0 || (!baselines && this.columns.length === 0)) return undefined;
    if (decisions !== this.decisions && decisions.length + this.decisions.length > 0) this.segments = undefined;
    this.decisions = decisions;
    this.segments ??= new SegmentReader(this.columns, withDecisions(this.spec, decisions), this.decoders);
    return { baselines, segments: this.segments.read(records, rows) };
  }
}
