import { TRUSTED_VALUES } from '../../learning/inference/data-warnings.js';
import { inferColumns } from '../../learning/inference/infer.js';
import { withOwnEffects } from '../../learning/inference/own-effects.js';
import { foldName } from '../../records/features/column-names.js';
import { waitingColumn } from '../../records/features/columns.js';
import { type LaterColumns, outermostOf, reviewedAmong, withDecisions } from '../../records/features/later-columns.js';
import { MissingValues } from '../../records/features/missing.js';
import { SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import type { Decoders, Records } from '../../records/parser.js';
import { type ColumnReview, type InferredColumn, isSparseFormat, type ModelSpec } from '../../records/spec.js';
import { addTo, type ClassCounts, ColumnEvidence, classOf, totalOf } from './evidence.js';
import { judge, type Verdict } from './leak.js';
import { ColumnObserver } from './observer.js';

/** A provisional column is inferred again whenever its values have grown by this factor. */
const GROWTH = 5;
/** A column is sparse if, of at least this many examples, at most this share has a value. */
const SPARSE = { examples: 200, share: 0.1 };
/** A sparse column is settled on fewer values than others, since they take so long to come. */
const SPARSE_VALUES = 200;
/** A review ends after this many values, whatever they show. */
const MAX_VALUES = 50_000;
/** This many examples are as good a basis for a first decision as a full sample of values. */
const AMPLE_EXAMPLES = 5000;
/** Judging is costly, so it is repeated only once a column's values have grown by one of these factors. */
const JUDGE_AGAIN_AT = { waiting: 1.02, learned: 1.25 };
/**
 * Each revision makes the workers rebuild their readers, and there may be hundreds of sparse columns. The decisions about
 * them that can wait are therefore made together, whenever the examples have grown by this factor or by this number.
 */
const ROUND = { growth: 1.5, examples: 100_000 };

function isSparse(evidence: ColumnEvidence): boolean {
  const examples = totalOf(evidence.all);
  return examples >= SPARSE.examples && evidence.values <= SPARSE.share * examples;
}

/** A constant may be a default that stands in until producers send real values, which must then be checked. */
function hasEnoughValues(evidence: ColumnEvidence): boolean {
  if (isSparse(evidence)) return evidence.values >= SPARSE_VALUES;
  return evidence.values >= SAMPLE_RECORDS && evidence.byValue.size > 1;
}

/** A sparse column is not kept waiting for values of every class. It is judged again as they come. */
function mayBeLearned(evidence: ColumnEvidence, { is }: Verdict): boolean {
  if (is === 'suspect') return false;
  return isSparse(evidence) || (is === 'clear' && evidence.values >= TRUSTED_VALUES);
}

/** Infers a column as the first records would have, had they been the examples of its first values. */
function inferFrom({ name, firstRows, firstLabels }: ColumnEvidence, spec: ModelSpec): InferredColumn {
  const missing = new MissingValues(spec.declared.missing);
  const [column] = inferColumns(firstRows, [name], missing, [], true, spec.layout.decimal);
  // The labels have been read already, and may come from outside the records, so they get a column of their own.
  const label = `label of ${name}`;
  const rows = firstRows.map((row, index) => new Map([...row, [label, [String(firstLabels[index])]]]));
  const declared = { ...spec.declared, label, positive: undefined };
  return withOwnEffects({ ...spec, declared, columns: [column, { name: label }] }, rows)[0];
}

/** Collects evidence about the columns under review, and proposes decisions about them. It stores nothing. */
export class Review {
  private readonly observer: ColumnObserver;
  private readonly examples: ClassCounts = new Map();
  /** The keys of these two maps are folded names. */
  private readonly evidence = new Map<string, ColumnEvidence>();
  private columns = new Map<string, InferredColumn>();
  private reviewed!: LaterColumns;
  /** The number of values that each column had when it was last judged. */
  private readonly judgedAt = new WeakMap<ColumnEvidence, number>();
  private nextRound = 0;
  /** The objects that have more new keys than their quota allows. The top level is ''. */
  private readonly maps = new Set<string>();

  /** `specs` are those of all models, with the pipeline's own first. */
  constructor(
    private readonly specs: ModelSpec[],
    decoders: Decoders,
  ) {
    this.observer = new ColumnObserver(specs, decoders);
    this.use([]);
  }

  /** Takes all decisions that have been made since the spec was inferred. */
  use(decisions: InferredColumn[]): void {
    const { columns } = withDecisions(this.specs[0], decisions);
    this.observer.use(decisions);
    this.columns = new Map(columns.map((column) => [foldName(column.name), column]));
    this.reviewed = reviewedAmong(columns);
    for (const name of this.evidence.keys()) {
      const isOver = this.reviewOf(name).state === 'settled' || !this.reserve(name);
      if (isOver) this.evidence.delete(name);
    }
  }

  /** Adds the evidence in these records, and returns the columns under review that they have values in. */
  observe(records: Records): Set<string> {
    const found = new Set<string>();
    const { labels, cells } = this.observer.observe(records);
    if (cells.size + this.evidence.size === 0) return found;
    for (const [record, label] of labels.entries()) {
      for (const [name, texts] of cells.get(record) ?? []) {
        this.evidenceFor(name)?.add(texts, label);
        found.add(foldName(name));
      }
      this.count(label);
    }
    return found;
  }

  /** An example with no value under review need not be observed, but must be counted. A label of NaN is skipped. */
  count(label: number): void {
    if (!Number.isNaN(label)) addTo(this.examples, classOf(label, this.specs[0]));
  }

  waiting(): string[] {
    return [...this.evidence].flatMap(([folded, { name }]) => (this.isWaiting(folded) ? [name] : []));
  }

  get hasEvidence(): boolean {
    return this.evidence.size > 0;
  }

  /** Whether a column has had values, and has no decision yet. This takes a folded name. */
  isWaiting(name: string): boolean {
    return this.evidence.has(name) && this.reviewOf(name).state === 'waiting';
  }

  /** Whether more examples would hardly improve the first decision about a column. */
  isRipe(name: string): boolean {
    const evidence = this.evidence.get(name);
    if (!evidence || this.mustEnd(evidence)) return true;
    if (evidence.values < SAMPLE_RECORDS && totalOf(evidence.all) < AMPLE_EXAMPLES) return false;
    const verdict = this.verdictOn(evidence, false);
    return verdict.is === 'leak' || mayBeLearned(evidence, verdict);
  }

  /** Returns the decisions that are due. `isLast` says that no more examples will come, so that no column may wait. */
  decide(isLast: boolean): InferredColumn[] {
    const decisions: InferredColumn[] = [];
    const examples = totalOf(this.examples);
    const isRound = isLast || examples >= this.nextRound;
    if (isRound) this.nextRound = Math.min(ROUND.growth * examples, examples + ROUND.examples);
    for (const [name, evidence] of this.evidence) {
      const mustEnd = this.mustEnd(evidence);
      const isWaiting = this.isWaiting(name);
      const growth = isWaiting ? JUDGE_AGAIN_AT.waiting : JUDGE_AGAIN_AT.learned;
      if (!isRound && !mustEnd && evidence.values < growth * (this.judgedAt.get(evidence) ?? 0)) continue;
      const verdict = this.verdictOn(evidence, isLast || mustEnd);
      const isUrgent = isWaiting || mustEnd || verdict.is === 'leak' || !isSparse(evidence);
      const state = isRound || isUrgent ? this.nextState(evidence, verdict, isLast) : undefined;
      // A decision that loses to another trainer's is proposed again.
      if (state) decisions.push(this.infer(evidence, state, verdict));
      else this.judgedAt.set(evidence, evidence.values);
    }
    return decisions;
  }

  private nextState(evidence: ColumnEvidence, verdict: Verdict, isLast: boolean): ColumnReview['state'] | undefined {
    const { state, values } = this.reviewOf(evidence.name);
    if (verdict.is === 'leak' || this.mustEnd(evidence)) return 'settled';
    if (verdict.is === 'clear' && hasEnoughValues(evidence)) return 'settled';
    if (state === 'waiting') return isLast || mayBeLearned(evidence, verdict) ? 'provisional' : undefined;
    const due = isLast ? values + 1 : Math.max(TRUSTED_VALUES, Math.min(GROWTH * values, SAMPLE_RECORDS));
    return values < SAMPLE_RECORDS && evidence.values >= due ? 'provisional' : undefined;
  }

  private infer(evidence: ColumnEvidence, state: ColumnReview['state'], verdict: Verdict): InferredColumn {
    const { name, firstRows } = evidence;
    const [spec] = this.specs;
    const review: ColumnReview = { state, values: firstRows.length, isLate: this.reviewOf(name).isLate };
    if (verdict.is === 'leak') review.leak = verdict.reason;
    if (isSparseFormat(spec.layout.format)) return { name, review };
    return { ...inferFrom(evidence, spec), review };
  }

  private verdictOn(evidence: ColumnEvidence, isLast: boolean): Verdict {
    return this.reviewOf(evidence.name).isLate ? judge(evidence, isLast) : { is: 'clear' };
  }

  /** The keys of a map are decided at once, which fills its quota, so that its further keys need no review. */
  private mustEnd({ name, values }: ColumnEvidence): boolean {
    return values >= MAX_VALUES || (this.maps.size > 0 && this.maps.has(outermostOf(foldName(name))));
  }

  private reviewOf(name: string): ColumnReview {
    return (this.columns.get(foldName(name)) ?? waitingColumn(name)).review as ColumnReview;
  }

  private reserve(name: string): boolean {
    return this.reviewed.has(name) || this.reviewed.add(name);
  }

  private evidenceFor(name: string): ColumnEvidence | undefined {
    const folded = foldName(name);
    if (this.evidence.has(folded)) return this.evidence.get(folded);
    if (this.reserve(name)) this.evidence.set(folded, new ColumnEvidence(name, this.specs[0], this.examples));
    else this.maps.add(outermostOf(folded));
    return this.evidence.get(folded);
  }
}
