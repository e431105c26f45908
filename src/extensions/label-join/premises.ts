import { quote } from '../../base/errors.js';
import { columnAt, foldName } from '../../records/features/columns.js';
import { BOOLEAN_WORDS, labelIdentity } from '../../records/features/labels.js';
import { LABEL_NAMES } from '../../records/formats/detect.js';
import type { InputConfig } from '../../records/settings.js';
import { type Rows, SOUND, type Stamps } from '../../records/stamps/stamps.js';
import { LEAST_EPOCH } from '../../records/stamps/values.js';
import type { Side } from './placement.js';

const ROWS_LOOKED_AT = 1000;
const MAX_COLUMNS = 200;
/** Fewer labels than this share that the join would overrule are strays. */
const STRAY_SHARE = 0.1;
const USUAL_MEANINGS = new Map([...BOOLEAN_WORDS, ['1', 1], ['+1', 1], ['0', 0], ['-1', 0]]);

/** What the first sound rows of one side hold. */
class FirstRows {
  count = 0;
  /** The times whose size does not show their unit. */
  readonly smallTimes: number[] = [];
  /** The values of the columns that may be labels, by name. */
  readonly labels = new Map<string, string[]>();
  namedLabel: string | undefined;
}

/**
 * Checks on the first rows of both sides what a join takes for granted: that their times have a known unit, and that they
 * state no labels of their own, which it would overrule.
 */
export class Premises {
  private readonly sides = { examples: new FirstRows(), outcomes: new FirstRows() };
  private readonly positive: Set<string> | undefined;

  constructor(private readonly input: Pick<InputConfig, 'label' | 'positive'>) {
    this.positive = input.positive && new Set(input.positive.map(labelIdentity));
  }

  /** Takes the rows that `stamps` has just read, and returns whether it still wanted any. */
  note(side: Side, stamps: Stamps, { layout, spans }: Rows): boolean {
    const first = this.sides[side];
    if (first.count >= ROWS_LOOKED_AT) return false;
    const { label } = this.input;
    // A position counts among the columns of the examples.
    first.namedLabel = label && foldName(side === 'examples' ? columnAt(layout, label) : label);
    const needsUnit = stamps.settings.time !== undefined && !stamps.settings.timeUnit;
    for (let row = 0; row < spans.count && first.count < ROWS_LOOKED_AT; row++) {
      if (stamps.faults[row] !== SOUND) continue;
      first.count++;
      if (needsUnit && stamps.times[row] < LEAST_EPOCH) first.smallTimes.push(stamps.times[row]);
      if (side === 'examples' && !label) continue;
      for (const [column, text] of stamps.otherCells(row)) this.noteCell(side, column, text);
    }
    return true;
  }

  /** Why the sides cannot be joined. A side with fewer than `leastRows` rows is not judged yet. */
  problem(leastRows = 1): string | undefined {
    for (const side of ['examples', 'outcomes'] as const) {
      const { count, smallTimes, labels, namedLabel } = this.sides[side];
      if (count < leastRows) continue;
      if (smallTimes.length > count / 2)
        return `outcomes.time: the ${side} have times such as ${smallTimes.at(-1)}, which are too small to show their unit. Set outcomes.timeUnit to s, ms, us or ns.`;
      for (const [column, texts] of labels) {
        const problem =
          side === 'examples'
            ? this.labelInExamples(column, texts)
            : this.labelInOutcomes(column, texts, foldName(column) === namedLabel);
        if (problem) return problem;
      }
    }
    return undefined;
  }

  private noteCell(side: Side, column: string, text: string): void {
    const { labels, namedLabel } = this.sides[side];
    const name = foldName(column);
    // With input.positive alone, the label is whichever column holds such a value.
    const mayBeUnnamed = LABEL_NAMES.includes(name) || (this.positive !== undefined && !namedLabel);
    if (name !== namedLabel && !(side === 'outcomes' && mayBeUnnamed)) return;
    if (!labels.has(column) && labels.size < MAX_COLUMNS) labels.set(column, []);
    labels.get(column)?.push(text);
  }

  /** 1 for yes, 0 for no, and undefined for any other text, such as an amount. */
  private meaningOf(text: string): number | undefined {
    const identity = labelIdentity(text);
    return this.positive ? Number(this.positive.has(identity)) : USUAL_MEANINGS.get(identity);
  }

  private labelInExamples(column: string, texts: string[]): string | undefined {
    // A placeholder that always says no tells nothing that could be lost.
    const stated = texts.find((text) => this.meaningOf(text) !== 0);
    if (stated === undefined) return undefined;
    return `input.label: the examples hold ${quote(stated)} in ${quote(column)}, which the join would replace with yes or no. To learn from that column, drop outcomes. To learn from the outcomes, drop input.label and list the column in input.ignore.`;
  }

  private labelInOutcomes(column: string, texts: string[], isNamed: boolean): string | undefined {
    const meanings = texts.map((text) => this.meaningOf(text));
    const isLabel = isNamed || (this.positive ? meanings.includes(1) : !meanings.includes(undefined));
    const others = texts.filter((_, at) => meanings[at] !== 1);
    if (!isLabel || others.length <= STRAY_SHARE * texts.length) return undefined;
    return `The outcomes hold ${quote(others[0])} in ${quote(column)}, which the join would ignore: every outcome makes its example positive. Keep only the positive outcomes, as a filter in outcomes.input.module can, or join upstream to learn an amount.`;
  }
}
