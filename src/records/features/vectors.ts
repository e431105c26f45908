import type { Scaling } from '../spec.js';
import { foldName } from './column-names.js';
import { Column } from './columns.js';

/** Positions beyond those of the first records are cached up to here. */
const MAX_CACHED_POSITIONS = 16_384;
/** A longer vector is taken for an embedding. Its effect is nearly linear, and dozens of bins a position would hide it. */
export const MAX_BINNED_POSITIONS = 16;
const BRACKETED = /^\[(.*)\]$|^\{(.*)\}$/s;

/** Returns the items of a list in one cell, as Python, NumPy and PostgreSQL write it, or undefined for other text. */
export function itemsInCell(text: string): string[] | undefined {
  const match = BRACKETED.exec(text);
  if (!match) return undefined;
  const inside = (match[1] ?? match[2]).trim();
  return inside.includes(',') ? inside.split(',').map((item) => item.trim()) : inside.split(/\s+/);
}

interface Vector {
  positions: Column[];
  /** The row that last had a value, and the position of that row's next value. */
  row: number;
  next: number;
}

/** Gives each value of a vector a column of its own, such as `embedding[3]`, by counting the values within a row. */
export class VectorPositions {
  private readonly vectors = new WeakMap<Column, Vector>();
  private row = 0;

  constructor(private readonly isRaw: boolean) {}

  begin(): void {
    this.row++;
  }

  next(column: Column): Column {
    let vector = this.vectors.get(column);
    if (!vector) {
      vector = { positions: [], row: this.row, next: 0 };
      this.vectors.set(column, vector);
    }
    if (vector.row !== this.row) vector.next = 0;
    vector.row = this.row;
    const index = vector.next++;
    const position = vector.positions[index] ?? columnAtPosition(column, index, this.isRaw);
    if (index < MAX_CACHED_POSITIONS) vector.positions[index] = position;
    return position;
  }
}

export function columnAtPosition(
  { name, reading, crossTerms, fieldHash }: Column,
  index: number,
  isRaw: boolean,
): Column {
  const position = new Column(`${name}[${index}]`, `${foldName(name)}[${index}]`);
  const scaling = reading.positions?.[index];
  if (scaling?.scale) {
    position.center = scaling.center;
    position.inverseScale = 1 / scaling.scale;
  }
  // A vector is one field, however long it is.
  if (!isRaw) position.fieldHash = fieldHash;
  position.role = 'number';
  position.crossTerms = crossTerms;
  position.reading.readsAmounts = true;
  position.reading.hasCodes = reading.hasCodes;
  position.reading.hasBins = (reading.positions as Scaling[]).length <= MAX_BINNED_POSITIONS;
  return position;
}
