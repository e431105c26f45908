import { quote } from '../../base/errors.js';
import { foldName } from '../../records/features/column-names.js';
import { columnAt } from '../../records/features/columns.js';
import { BOOLEAN_WORDS, labelIdentity } from '../../records/features/labels.js';
import { LABEL_NAMES } from '../../records/formats/detect.js';
import { type KeyTimeInput, type KeyTimeReader, VALID } from '../../records/key-time/reader.js';
import { MIN_EPOCH_TIME } from '../../records/key-time/values.js';
import type { InputConfig } from '../../records/settings.js';
import type { Side } from './settings.js';

const ROWS_SAMPLED = 1000;
const MAX_COLUMNS = 200;
/** The join may overrule up to this share of the outcomes' own labels, which are taken for noise. */
const STRAY_SHARE = 0.1;
const USUAL_MEANINGS = new Map([...BOOLEAN_WORDS, ['1', 1], ['+1', 1], ['0', 0], ['-1', 0]]);

/** What the first valid rows of one side contain. */
class FirstRows {
  count = 0;
  /** The times whose size does not show their unit. */
  readonly smallTimes: number[] = [];
  /** The values of the columns that may be labels, by name. */
  readonly labels = new Map<string, string[]>();
  namedLabel: string | undefined;
}

/**
 * Checks two assumptions on the first rows of both sides: that their times have a known unit, and that they carry no
 * labels of their own, which the join would overrule.
 */
export class InputCheck {
  private readonly sides = { examples: new FirstRows(), outcomes: new FirstRows() };
  private readonly positive: Set<string> | undefined;

  constructor(private readonly input: Pick<InputConfig, 'label' | 'positive'>) {
    this.positive = input.positive && new Set(input.positive.map(labelIdentity));
  }

  /** Samples the rows that the key reader has just read. Returns false if the sample was already complete. */
  note(side: Side, keyReader: KeyTimeReader, { layout, spans }: KeyTimeInput): boolean {
    const first = this.sides[side];
    if (first.count >= ROWS_SAMPLED) return false;
    const { label } = this.input;
    // A label that is given by position refers to the columns of the examples.
    first.namedLabel = label && foldName(side === 'examples' ? columnAt(layout, label) : label);
    const needsUnit = keyReader.settings.time !== undefined && !keyReader.settings.timeUnit;
    for (let row = 0; row < spans.count && first.count < ROWS_SAMPLED; row++) {
      if (keyReader.statuses[row] !== VALID) continue;
      first.count++;
      if (needsUnit && keyReader.times[row] < MIN_EPOCH_TIME) first.smallTimes.push(keyReader.times[row]);
      // A sum is made of amounts, so the outcomes may well have a column that looks like a label.
      if (side === 'examples' ? !label : keyReader.settings.value !== undefined) continue;
      for (const [column, text] of keyReader.otherCells(row)) this.noteCell(side, column, text);
    }
    return true;
  }

  /** Describes why the sides cannot be joined, if so. A side with fewer than `minRows` rows is not checked yet. */
  problem(minRows = 1): string | undefined {
    for (const side of ['examples', 'outcomes'] as const) {
      const { count, smallTimes, labels, namedLabel } = this.sides[side];
      if (count < minRows) continue;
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

  /** Returns 1 for yes, 0 for no, and undefined for any other text, such as an amount. */
  private meaningOf(text: string): number | undefined {
    const identity = labelIdentity(text);
    return this.positive ? Number(this.positive.has(identity)) : USUAL_MEANINGS.get(identity);
  }

  private labelInExamples(column: string, texts: string[]): string | undefined {
    // A placeholder label that is always negative holds no information to lose.
    const stated = texts.find((text) => this.meaningOf(text) !== 0);
    if (stated === undefined) return undefined;
    return `input.label: the examples hold ${quote(stated)} in ${quote(column)}, which the join would replace. To learn from that column, drop outcomes. To learn from the outcomes, drop input.label and list the column in input.ignore.`;
  }

  private labelInOutcomes(column: string, texts: string[], isNamed: boolean): string | undefined {
    const meanings = texts.map((text) => this.meaningOf(text));
    const isLabel = isNamed || (this.positive ? meanings.includes(1) : !meanings.includes(undefined));
    const others = texts.filter((_, index) => meanings[index] !== 1);
    if (!isLabel || others.length <= STRAY_SHARE * texts.length) return undefined;
    return `The outcomes hold ${quote(others[0])} in ${quote(column)}, which the join would ignore: every outcome makes its example positive. Keep only the positive outcomes, as outcomes.input.filter can, or name an amount to learn in outcomes.value.`;
  }
}
