import { usageError } from '../../base/errors.js';
import { Throttle } from '../../base/throttle.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import { Spans } from '../../records/formats/framing.js';
import { SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import { offsetOf, position } from '../../records/stream/ranges.js';
import { copyRecords, type Piece, type ReadOptions, type Sample, type Source } from '../../records/stream/source.js';
import { ClickModel } from './click-model.js';
import type { SimulationConfig } from './settings.js';

const PIECE_ROWS = 1000;
const LAYOUT = { format: 'json' } as const;

/** The click simulator as a source of JSON records. An example's offset is its number. */
export class SimulatorSource implements Source {
  readonly isFinite: boolean;
  readonly isLive: boolean;
  private readonly model: ClickModel;
  private readonly partition: Partition;
  private readonly spans = new Spans();
  private next = 0;

  constructor(
    private readonly config: SimulationConfig,
    seed: number,
  ) {
    this.isFinite = config.examples !== undefined;
    this.isLive = config.rate !== undefined;
    this.model = new ClickModel(config, seed, 'json');
    const { rate: _rate, examples: _examples, ...generatorSettings } = config;
    this.partition = { name: 'the simulator', identity: JSON.stringify({ ...generatorSettings, seed }), origin: 0 };
  }

  private piece(first: number, count: number): Piece {
    const { spans, model } = this;
    spans.count = 0;
    for (let row = 0; row < count; row++)
      spans.add(row * model.lineBytes, (row + 1) * model.lineBytes - 1, first + row, first + row + 1);
    const { name } = this.partition;
    const bytes = model.lines(first, count);
    return {
      partition: name,
      provenance: { file: name },
      epoch: 0,
      layout: LAYOUT,
      bytes,
      spans,
      start: position(first),
      end: position(first + count),
    };
  }

  async *samples(): AsyncIterable<Sample> {
    yield { read: () => copyRecords(this.piece(0, SAMPLE_RECORDS)), isPartial: false, isLast: true };
  }

  async *read({ resume, signal }: ReadOptions): AsyncIterable<Piece> {
    const { rate, examples = Infinity } = this.config;
    const throttle = new Throttle(rate);
    this.next = offsetOf((await resume([this.partition]))[0]);
    while (this.next < examples) {
      const count = Math.min(throttle.portion(PIECE_ROWS), examples - this.next);
      await throttle.take(count, signal);
      if (signal.aborted) return;
      yield this.piece(this.next, count);
      this.next += count;
    }
  }

  async locate(to: 'start' | 'end' | number): Promise<Partition[]> {
    if (to !== 'start') throw usageError('The simulator can only go back to its start.');
    return [this.partition];
  }

  get expectedRecords(): number | undefined {
    return this.config.examples;
  }

  progress(): number | undefined {
    return this.config.examples && Math.min(1, this.next / this.config.examples);
  }

  async close(): Promise<void> {}
}
