import type { Bytes } from '../../base/bytes.js';
import { plainAmount } from './amounts.js';
import type { MissingValues } from './missing.js';
import { parseNumber, toNumber } from './numbers.js';

/** Reads a cell of `evaluation.baseline`. One that holds no score gives NaN, and never makes a bad record. */
export function readBaseline(bytes: Bytes, start: number, end: number, missing: MissingValues): number {
  if (start === end || missing.at(bytes, start, end)) return Number.NaN;
  const score = parseNumber(bytes, start, end);
  return Number.isNaN(score) ? baselineOfText(bytes.text(start, end).trim(), missing) : score;
}

/** A score may be a rule's true or false, or be written as a spreadsheet writes numbers. */
export function baselineOfText(text: string, missing: MissingValues): number {
  if (missing.has(text)) return Number.NaN;
  if (/^(true|false)$/i.test(text)) return Number(text.length === 4);
  const score = toNumber(text);
  return Number.isNaN(score) ? Number(plainAmount(text, { hasFractions: true })) : score;
}
