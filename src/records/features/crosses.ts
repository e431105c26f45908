import type { Rows } from './rows.js';

/** The host's side of assembly/crosses.ts, which collects the features that match each cross and combines them. */
export class Crosses {
  /** For each cross of a row, the indices of its three members. The third is -1 for a pair. */
  private readonly members: Int32Array;

  constructor(
    private readonly rows: Rows,
    crosses: string[][],
  ) {
    rows.kernel.view(Uint8Array, 'triples').set(crosses.map((cross) => Number(cross.length === 3)));
    this.members = rows.kernel.view(Int32Array, 'crossMembers');
  }

  clear(): void {
    this.rows.kernel.call.clearRuns();
  }

  addFeature(terms: number[], feature: number): void {
    for (const term of terms) this.rows.kernel.call.addRun(term, feature, feature + 1);
  }

  /** Adds the crosses to the unfinished row, and their names if `names` is given. It returns false if they do not fit. */
  addToRow(names: string[] | undefined): boolean {
    const { rows, members } = this;
    const rowStart = rows.starts[rows.count];
    const size = rows.kernel.call.addCrosses(rowStart, rows.size, rows.limit);
    if (size < 0) return false;
    for (let feature = rows.size; names && feature < size; feature++) {
      const at = 3 * (feature - rowStart);
      names[feature] = `${names[members[at]]} × ${names[members[at + 1]]}`;
      if (members[at + 2] >= 0) names[feature] += ` × ${names[members[at + 2]]}`;
    }
    rows.size = size;
    return true;
  }
}
