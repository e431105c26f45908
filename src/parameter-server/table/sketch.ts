const PROBES = 4;
/** With this share of cells in use, an unseen key is mistaken for a seen one less than 1% of the time. */
const MAX_FILL = 0.3;

/**
 * A count-min sketch (Cormode and Muthukrishnan, 2005) of byte counters, with conservative updates. When it gets crowded
 * every count is halved, so an endless stream of new keys cannot saturate it.
 */
export class CountMinSketch {
  /** The number of times that the counts have been halved. */
  agings = 0;
  private used = 0;

  constructor(readonly cells: Uint8Array) {
    for (let at = 0; at < cells.length; at++) if (cells[at] !== 0) this.used++;
  }

  /**
   * Counts a key, and returns an estimate of its total. The estimate is too low only if the counts have been halved.
   */
  add(high: number, low: number, count: number): number {
    const { cells } = this;
    const scale = cells.length * 2 ** -32;
    const stride = Math.imul(high, 0x9e3779b1) | 1;
    let minimum = 255;
    for (let probe = 0; probe < PROBES; probe++)
      minimum = Math.min(minimum, cells[(((low + probe * stride) >>> 0) * scale) | 0]);
    const estimate = Math.min(255, minimum + count);
    for (let probe = 0; probe < PROBES; probe++) {
      const at = (((low + probe * stride) >>> 0) * scale) | 0;
      if (cells[at] === 0) this.used++;
      if (cells[at] < estimate) cells[at] = estimate;
    }
    if (this.used > MAX_FILL * cells.length) this.age();
    return estimate;
  }

  private age(): void {
    const { cells } = this;
    let used = 0;
    for (let at = 0; at < cells.length; at++) {
      cells[at] >>= 1;
      used += (cells[at] + 255) >> 8;
    }
    this.used = used;
    this.agings++;
  }
}
