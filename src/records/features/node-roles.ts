import {
  ACCEPTS_NAN,
  BASELINE,
  BOOLEAN,
  CATEGORY,
  CLASS_LABEL,
  DROPS_LEADING_ZEROS,
  DROPS_TRAILING_ZEROS,
  FOR_HOST,
  HAS_BINS,
  HAS_CODES,
  HAS_EPOCH_TIMES,
  HAS_STEPS,
  IGNORED,
  IS_RAW,
  MAX_VALUE,
  NUMBER,
  NUMERIC_LABEL,
  TEXT,
  TIME,
  WEIGHT,
} from '../assembly/protocol.js';
import { hasNumericLabels, traitsOf } from '../loss-table.js';
import { supports } from '../model-input.js';
import { isSparseFormat, type ModelSpec } from '../spec.js';
import { isBooleanPair } from './categories.js';
import { type Column, hasSteps, type Role } from './columns.js';
import { readsValuesByColumn } from './hash.js';

/* Describes a column in the terms of the kernel, which assembly/protocol.ts lists. */

const FEATURE_ROLES: Partial<Record<Role, number>> = {
  ignored: IGNORED,
  category: CATEGORY,
  number: NUMBER,
  time: TIME,
  text: TEXT,
};

export function kernelRoleOf(column: Column, spec: ModelSpec, readsLabels: boolean): number {
  const { role, isNew, isBaseline, reading } = column;
  // The encoder must see the values of a new column in order to track it, and those of a vector in order to count them,
  // unless they are a list in JSON.
  if (isNew || reading.positions) return FOR_HOST;
  // A node has one role, and in sparse text the kernel only makes features.
  if (isBaseline && readsLabels) return role === 'ignored' && !isSparseFormat(spec.layout.format) ? BASELINE : FOR_HOST;
  if ((role === 'category' || role === 'number') && isBooleanPair(reading.spelling)) return BOOLEAN;
  if (role !== 'label' && role !== 'weight') return FEATURE_ROLES[role] ?? FOR_HOST;
  if (!readsLabels) return IGNORED;
  if (role === 'weight') return WEIGHT;
  return hasNumericLabels(spec.loss) && !spec.declared.positive ? NUMERIC_LABEL : CLASS_LABEL;
}

export function kernelFlagsOf(column: Column, spec: ModelSpec): number {
  const { reading } = column;
  const flags: [flag: number, isSet: boolean][] = [
    [HAS_CODES, reading.hasCodes],
    [HAS_BINS, reading.hasBins],
    [HAS_STEPS, hasSteps(column)],
    [IS_RAW, supports(spec.type, 'rawValues')],
    [DROPS_LEADING_ZEROS, reading.spelling === 'digits'],
    [DROPS_TRAILING_ZEROS, reading.dropsTrailingZeros],
    [HAS_EPOCH_TIMES, reading.timeDigits === 'epoch' || !readsValuesByColumn(spec)],
    [ACCEPTS_NAN, !reading.refusesNaN],
  ];
  return flags.reduce((all, [flag, isSet]) => (isSet ? all | flag : all), 0);
}

export const lowestLabelOf = ({ loss }: ModelSpec): number =>
  traitsOf(loss).labels === 'nonNegative' ? 0 : -MAX_VALUE;
