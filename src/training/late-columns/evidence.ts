import type { RawRow } from '../../learning/inference/declarations.js';
import { toNumber } from '../../records/features/numbers.js';
import { SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import { hasNumericLabels } from '../../records/loss-table.js';
import type { ModelSpec } from '../../records/spec.js';

/** The latest values that are kept for each class. */
const VALUES_PER_CLASS = 500;
/** The distinct values that are counted separately, besides two for each class. */
const COUNTED_VALUES = 32;
const MAX_VALUE_LENGTH = 1000;

/** Examples by class. For regression, class 0 is a label of zero and class 1 is any other. */
export type ClassCounts = Map<number, number>;

export const classOf = (label: number, { loss }: Pick<ModelSpec, 'loss'>): number =>
  hasNumericLabels(loss) ? Number(label !== 0) : label;

export function addTo(counts: ClassCounts, labelClass: number, examples = 1): void {
  counts.set(labelClass, (counts.get(labelClass) ?? 0) + examples);
}

export const totalOf = (counts: ClassCounts): number => [...counts.values()].reduce((sum, count) => sum + count, 0);

export function without(counts: ClassCounts, part: ClassCounts): ClassCounts {
  return new Map([...counts].map(([labelClass, count]) => [labelClass, count - (part.get(labelClass) ?? 0)]));
}

export interface LabelledValue {
  text: string;
  /** NaN if the text is no number. */
  number: number;
  label: number;
}

/** What the examples have shown of one column since its first value. Its size does not grow with their number. */
export class ColumnEvidence {
  /** The number of examples that have a value. */
  values = 0;
  /** The first of those examples, with only this column. Its kind is inferred from them. */
  readonly firstRows: RawRow[] = [];
  readonly firstLabels: number[] = [];
  readonly present: ClassCounts = new Map();
  /** The examples of each of the first distinct values. */
  readonly byValue = new Map<string, ClassCounts>();
  /** Each class has its own share, so that a rare class is not crowded out. */
  readonly latest = new Map<number, LabelledValue[]>();
  private readonly before: ClassCounts;

  /** `examples` counts all examples, and its owner keeps it up to date. */
  constructor(
    readonly name: string,
    readonly spec: Pick<ModelSpec, 'loss' | 'classes'>,
    private readonly examples: ClassCounts,
  ) {
    this.before = new Map(examples);
  }

  /** The examples since the first value, whether or not they have one. */
  get all(): ClassCounts {
    return without(this.examples, this.before);
  }

  /** `cells` has several items if the column holds a list. */
  add(cells: string[], label: number): void {
    const labelClass = classOf(label, this.spec);
    const text = cells.join().slice(0, MAX_VALUE_LENGTH);
    const latest = this.latest.get(labelClass) ?? [];
    latest[(this.present.get(labelClass) ?? 0) % VALUES_PER_CLASS] = { text, number: toNumber(text), label };
    this.latest.set(labelClass, latest);
    addTo(this.present, labelClass);
    this.values++;
    if (this.firstRows.length < SAMPLE_RECORDS) {
      this.firstRows.push(new Map([[this.name, cells]]));
      this.firstLabels.push(label);
    }
    const hasRoom = this.byValue.size < COUNTED_VALUES + 2 * (this.spec.classes?.length ?? 2);
    if (hasRoom && !this.byValue.has(text)) this.byValue.set(text, new Map());
    const counts = this.byValue.get(text);
    if (counts) addTo(counts, labelClass);
  }
}
