import { hasNumericLabels } from '../loss-table.js';
import { supports } from '../model-input.js';
import type { InferredColumn, ModelSpec, Scaling, Spelling } from '../spec.js';
import type { DecimalMark } from './amounts.js';
import { readsValuesByColumn } from './hash.js';

/** How a column's values are read, beyond its role. The defaults suit a sink that keeps values as text. */
export class ValueReading {
  spelling: Spelling | undefined = undefined;
  /** Whether the categories 4.10 and 4.1 are one. */
  dropsTrailingZeros = false;
  /** Whether a number may have thousands marks, a currency, a percent sign or an accountant's minus. */
  readsAmounts = false;
  decimal: DecimalMark | undefined = undefined;
  /** Whether "12%" is 0.12, because the model learned the column from numbers of that size. */
  hasFractions = false;
  /** Whether a whole number also gives a categorical feature. */
  hasCodes = false;
  /** Whether a number that has a scaling gives bins, besides its standard score. */
  hasBins = true;
  /** Whether text among the numbers is a code too, and not a bad record. */
  hasTextCodes = false;
  timeDigits: InferredColumn['timeDigits'] = undefined;
  /** The scaling of each position, if the column holds vectors. */
  positions: Scaling[] | undefined = undefined;
  /** Whether a bare NaN in JSON makes a bad record, and is not a missing value. */
  refusesNaN = false;
}

function hasCodes({ type }: ModelSpec, inferred: InferredColumn | undefined, isDeclared: boolean): boolean {
  // Trees overfit the categories of a true quantity, so they need evidence.
  if (supports(type, 'rawValues')) return !isDeclared && inferred?.ownEffects === true;
  if (inferred?.positions) return inferred.whole === true;
  if (!inferred?.scaling || inferred.exact) return !inferred?.isQuantity;
  // The first records cannot show whether a million user ids will repeat. A code that never does costs only its key.
  return !isDeclared && inferred.whole === true;
}

/** Whether a column was learned from numbers up to 1 without a percent sign, so that "12%" in it is 0.12. */
export function holdsFractions(inferred: InferredColumn | undefined): boolean {
  const scaling = inferred?.scaling;
  return !inferred?.percent && scaling !== undefined && Math.abs(scaling.center) + scaling.scale <= 1;
}

/** Returns how a model reads a column. `isDeclared` tells whether the user chose the column's role. */
export function readingOf(
  spec: ModelSpec,
  role: string,
  inferred: InferredColumn | undefined,
  isDeclared: boolean,
): ValueReading {
  const reading = new ValueReading();
  if (!readsValuesByColumn(spec)) {
    // Earlier encodings know no versions, so 4.10 is 4.1 in every column.
    reading.dropsTrailingZeros = true;
    reading.hasCodes = !supports(spec.type, 'rawValues') && (!inferred?.scaling || inferred.exact === true);
    reading.refusesNaN = role !== 'ignored';
    return reading;
  }
  reading.refusesNaN = role === 'label' || role === 'weight';
  reading.spelling = inferred?.spelling;
  reading.dropsTrailingZeros = reading.spelling === 'decimals';
  reading.timeDigits = inferred?.timeDigits;
  const isAmountLabel = role === 'label' && hasNumericLabels(spec.loss) && !spec.declared.positive;
  reading.readsAmounts = role === 'number' || role === 'weight' || isAmountLabel;
  if (reading.readsAmounts) {
    reading.decimal = inferred?.decimal;
    reading.hasFractions = holdsFractions(inferred);
  }
  reading.hasCodes = hasCodes(spec, inferred, isDeclared);
  reading.hasBins = isDeclared || !inferred?.ownEffects;
  reading.hasTextCodes = !isDeclared && inferred?.textCodes === true;
  if (role === 'number') reading.positions = inferred?.positions;
  return reading;
}
