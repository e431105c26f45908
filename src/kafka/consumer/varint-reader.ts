/** The scale of a varint's tenth byte, which is the last of a 64-bit number. */
const MAX_SCALE = 128 ** 9;

/** Reads the zigzag varints in a batch's records. `next` is kept short, so that V8 inlines it. */
export class VarintReader {
  constructor(
    private readonly data: Buffer,
    public at: number,
    private readonly stop: number,
  ) {}

  next(): number {
    const { data, at } = this;
    const first = data[at];
    // Nearly all varints have one or two bytes.
    if (at + 1 >= this.stop || (first & data[at + 1]) >= 128) return this.nextOfAnyLength();
    const zigzag = first < 128 ? first : (first & 127) | (data[at + 1] << 7);
    this.at = at + 1 + (first >> 7);
    return (zigzag >> 1) ^ (0 - (zigzag & 1));
  }

  private nextOfAnyLength(): number {
    let value = 0;
    for (let scale = 1, byte = 128; byte >= 128; scale *= 128) {
      if (this.at >= this.stop || scale > MAX_SCALE) throw new Error('a record runs past its batch');
      byte = this.data[this.at];
      this.at++;
      value += (byte & 127) * scale;
    }
    return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
  }
}
