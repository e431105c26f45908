import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Log } from '../../base/log.js';
import { ColumnCatalog, isWithheld, waitingColumn } from '../../records/features/columns.js';
import { withDecisions } from '../../records/features/later-columns.js';
import type { Decoders, Records } from '../../records/parser.js';
import type { InferredColumn, Layout, ModelSpec } from '../../records/spec.js';
import { reviewsColumns } from './first-records.js';
import { DecisionLog, type WithheldColumns, withheldIn } from './report.js';
import { Review } from './review.js';

/** A leak stays withheld when a spec is inferred afresh, although it may then be among the first records. */
export function withLeaksOf(earlier: ModelSpec, spec: ModelSpec): ModelSpec {
  return withDecisions(
    spec,
    earlier.columns.filter(({ review }) => review?.leak !== undefined),
  );
}

/**
 * Decides on late columns before a solver's fit. A fit reads all of its data under one spec, so these decisions need no
 * positions.
 */
export class ColumnSurvey {
  private readonly decisions: InferredColumn[] = [];
  private readonly decisionLog: DecisionLog;
  private review: Review | undefined;

  constructor(
    private readonly inferred: ModelSpec,
    private readonly decoders: Decoders,
    log: Log,
  ) {
    this.decisionLog = new DecisionLog(log);
    this.decisionLog.begin([inferred]);
  }

  /** The spec with the decisions so far. The columns that still wait give no features under it. */
  get spec(): ModelSpec {
    const waiting = this.review?.waiting().map(waitingColumn) ?? [];
    return withDecisions(this.inferred, [...this.decisions, ...waiting]);
  }

  withheld(): WithheldColumns {
    return withheldIn([this.spec], this.review?.waiting() ?? []);
  }

  get mayFindColumns(): boolean {
    return reviewsColumns(this.inferred);
  }

  /** Whether records of this layout can have a value under review. A table's header shows that without any reading. */
  wants({ columns }: Layout): boolean {
    if (!this.mayFindColumns) return false;
    if (!columns) return true;
    const catalog = new ColumnCatalog(this.inferred);
    catalog.startReview(this.decisions);
    // Derived columns are in the spec, but not in the header.
    const names = [...columns, ...this.inferred.columns.map(({ name }) => name)];
    return names.some((name) => catalog.column(name, false).isUnderReview);
  }

  /** Adds the evidence in these records. Decisions are made on the way, since a settled column is read faster. */
  async observe(records: Records): Promise<void> {
    this.review ??= new Review([this.inferred], this.decoders);
    await this.decoders.prepare?.(records);
    if (this.review.observe(records).size > 0) this.adopt(this.review.decide(false));
    // The same thread may be answering predictions.
    await nextTurn();
  }

  /** Decides on what has been observed of a stream, and returns the spec for the next fit. */
  decide(): ModelSpec {
    this.adopt(this.review?.decide(false) ?? []);
    return this.spec;
  }

  /** Decides on every column of a finite source. One that has shown no value is read by value, should a fit meet any. */
  conclude(): ModelSpec {
    this.adopt(this.review?.decide(true) ?? []);
    const { spec } = this;
    const isUnseen = (column: InferredColumn): boolean =>
      column.review?.state === 'waiting' && isWithheld(spec.declared, column);
    return { ...spec, columns: spec.columns.map((column) => (isUnseen(column) ? { name: column.name } : column)) };
  }

  private adopt(decisions: InferredColumn[]): void {
    if (decisions.length === 0) return;
    this.decisions.push(...decisions);
    this.review?.use(this.decisions);
    this.decisionLog.update([this.spec]);
  }
}
