import { MISSING_VALUE, OTHER_VALUES } from '../../learning/evaluation/segment-names.js';
import { MAX_TRACKED_VALUES, type SegmentCodes } from '../../learning/evaluation/segments.js';
import { MissingValues } from '../../records/features/missing.js';
import type { Rows } from '../../records/features/rows.js';
import type { Decoders, Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import { CellReader } from '../workers/cell-reader.js';

/** Stands for the key of a row that has no value. */
export const NO_KEY = 0;
/** The most values that are cached by key. */
const MAX_REMEMBERED = 16_384;
const KEPT_WHEN_FULL = 1000;
/** Finding a new value's text rereads its record. After the first MAX_REMEMBERED, this many rows earn one reread. */
const ROWS_PER_REREAD = 64;
const MAX_VALUE_LENGTH = 100;
const RECENT_KEYS = 1024;

/** The rows of a batch that share a key. */
interface Group {
  index: number;
  key: number;
  firstRow: number;
  size: number;
}

/** Returns the name of the segment that a cell belongs to. */
export function segmentOf(text: string | undefined, missing: MissingValues): string {
  return text === undefined || missing.has(text) ? MISSING_VALUE : text.slice(0, MAX_VALUE_LENGTH);
}

/** Turns the keys of one column's values into small codes, and finds the text of each. */
export class ValueCoder {
  private readonly cells: CellReader;
  private readonly missing: MissingValues;
  /** Maps a key to the text of its value. */
  private readonly texts = new Map<number, string>();
  private rereadsLeft = MAX_REMEMBERED;
  /** By a key's lowest bits, the index of the group that last had such a key. It saves most look-ups in a map. */
  private readonly recent = new Int32Array(RECENT_KEYS);

  constructor(name: string, spec: ModelSpec, decoders: Decoders) {
    this.cells = new CellReader(name, spec, decoders);
    this.missing = new MissingValues(spec.declared.missing);
  }

  /** `keys` has one key for each row. */
  encode(keys: Int32Array, records: Records, rows: Rows): Omit<SegmentCodes, 'column'> {
    this.rereadsLeft = Math.min(MAX_REMEMBERED, this.rereadsLeft + rows.count / ROWS_PER_REREAD);
    const codes = new Int32Array(keys.length);
    const groups = this.group(keys, codes);
    const values = [OTHER_VALUES];
    const codeOfGroup = new Int32Array(groups.length);
    for (const { index, key, firstRow } of groups.sort((a, b) => b.size - a.size).slice(0, MAX_TRACKED_VALUES)) {
      const value = this.textOf(key, records, rows.records[firstRow]);
      if (value !== undefined) codeOfGroup[index] = values.push(value) - 1;
    }
    if (this.texts.size >= MAX_REMEMBERED) this.forgetAllBut(groups);
    for (let row = 0; row < codes.length; row++) codes[row] = codeOfGroup[codes[row]];
    return { values, codes };
  }

  /** The values of the current batch include the common ones, whose rows must never wait for a reread. */
  private forgetAllBut(groups: Group[]): void {
    const kept = new Set(groups.slice(0, KEPT_WHEN_FULL).map(({ key }) => key));
    for (const key of this.texts.keys()) if (!kept.has(key)) this.texts.delete(key);
  }

  /** Groups the rows by key, and writes the index of each row's group to `indices`. */
  private group(keys: Int32Array, indices: Int32Array): Group[] {
    const { recent } = this;
    const groups: Group[] = [];
    const byKey = new Map<number, Group>();
    for (let row = 0; row < keys.length; row++) {
      const key = keys[row];
      const guess = recent[key & (RECENT_KEYS - 1)];
      let group = guess < groups.length && groups[guess].key === key ? groups[guess] : byKey.get(key);
      if (!group) {
        group = { index: groups.length, key, firstRow: row, size: 0 };
        groups.push(group);
        byKey.set(key, group);
      }
      group.size++;
      recent[key & (RECENT_KEYS - 1)] = group.index;
      indices[row] = group.index;
    }
    return groups;
  }

  /** Returns a key's text, or undefined for a new value once there have been too many, as in a column of ids. */
  private textOf(key: number, records: Records, record: number): string | undefined {
    if (key === NO_KEY) return MISSING_VALUE;
    const known = this.texts.get(key);
    if (known !== undefined || this.rereadsLeft < 1) return known;
    this.rereadsLeft--;
    const value = segmentOf(this.cells.read(records, record), this.missing);
    this.texts.set(key, value);
    return value;
  }
}
