import { Scratch } from '../../../base/bytes.js';
import { isBinary } from '../../../learning/losses.js';
import { defaultModelType } from '../../../learning/model-type.js';
import { declaredRole } from '../../../records/features/columns.js';
import { readTime } from '../../../records/key-time/values.js';
import { type Decoders, Parser, type Records } from '../../../records/parser.js';
import type { InferredColumn, ModelSpec } from '../../../records/spec.js';
import type { Piece } from '../../../records/stream/source.js';
import { CellReader } from '../../../training/workers/cell-reader.js';
import { RowSample } from '../row-sample.js';
import { Steps, Timeline } from './directions.js';
import { endsWithBlock, isNearlySorted } from './label-blocks.js';
import { LabelRuns } from './label-runs.js';

/** Ordinary labels prove to be mixed within one such step. */
const RECORDS_PER_STEP = 256;
/** After this many records without any label, the others are only sampled. */
const MAX_UNLABELLED = 2000;
const MAX_TIME_COLUMNS = 3;
/** Times are read at the starts of this many runs, and in one of this many sampled rows. */
const TIMED_RUNS = 32;
const TIME_RARITY = 8;

/** Returns a spec that reads the same labels, and no features. */
function labelsOnly(spec: ModelSpec): ModelSpec {
  const declared = { ...spec.declared, ignore: ['*'], categorical: [], numeric: [], text: [], time: [], crosses: [] };
  return { ...spec, type: defaultModelType(), classes: undefined, leaves: undefined, declared };
}

function recordsAt({ layout, bytes, spans }: Piece, indices: number[]): Records {
  const starts = Int32Array.from(indices, (index) => spans.starts[index]);
  const ends = Int32Array.from(indices, (index) => spans.ends[index]);
  return { layout, bytes, count: indices.length, starts, ends };
}

/**
 * Tells whether rows are sorted or grouped by their label. It reads every label until they prove to be mixed, which
 * takes a few hundred rows of ordinary data. From then on it reads only a sample.
 */
export class OrderCheck {
  private readonly parser: Parser;
  private readonly runs = new LabelRuns();
  private readonly sample = new RowSample<number>();
  /** The rows of the current piece that the sample wants, and how many it has taken in all. */
  private wanted = new Set<number>();
  private sampled = 0;
  /** For a regression target, which may have been sorted as numbers or as text. */
  private readonly steps: { byValue: Steps<number>; byText: Steps<string> } | undefined;
  private readonly times: { column: InferredColumn; cells: CellReader; timeline: Timeline }[];
  private readonly scratch = new Scratch();
  private partition: string | undefined;
  /** The records of earlier pieces. */
  private records = 0;
  private unlabelled = 0;

  constructor(
    private readonly spec: ModelSpec,
    private readonly decoders: Decoders,
  ) {
    this.parser = new Parser(labelsOnly(spec), 'learn', decoders);
    const hasClasses = isBinary(spec.loss) || spec.loss === 'softmax';
    this.steps = hasClasses ? undefined : { byValue: new Steps(), byText: new Steps() };
    this.times = spec.columns
      .filter(({ name, kind }) => kind === 'time' || declaredRole(spec.declared, name) === 'time')
      .slice(0, MAX_TIME_COLUMNS)
      .map((column) => ({ column, cells: new CellReader(column.name, spec, decoders), timeline: new Timeline() }));
  }

  /** Whether the rows so far are mixed, so that only a later block could make them count as sorted. */
  get isMixed(): boolean {
    if (this.runs.runs === 0) return this.unlabelled >= MAX_UNLABELLED;
    return this.runs.isMixed && this.directions.every(({ isMixed }) => isMixed);
  }

  /** The verdict, once every piece has been added. Time order explains streaks and trends, but not one block per class. */
  get isSorted(): boolean {
    const { runs } = this;
    if (runs.hasOneBlockPerLabel && !this.steps) return true;
    if (this.times.some(({ timeline }) => timeline.isInOrder)) return false;
    if (runs.hasOneBlockPerLabel || runs.hasBlocks || this.directions.some(({ isSorted }) => isSorted)) return true;
    const labels = this.sample.values();
    return isNearlySorted(labels) || endsWithBlock(labels);
  }

  async add(piece: Piece): Promise<void> {
    const { count } = piece.spans;
    if (piece.partition !== this.partition) for (const counter of [this.runs, ...this.directions]) counter.startFile();
    this.partition = piece.partition;
    this.wanted = new Set(this.sample.wanted(this.records, this.records + count));
    let next = 0;
    for (; next < count && !this.isMixed; next += RECORDS_PER_STEP) {
      const length = Math.min(RECORDS_PER_STEP, count - next);
      await this.read(
        piece,
        Array.from({ length }, (_, index) => next + index),
      );
    }
    const sampled = [...this.wanted].map((row) => row - this.records).filter((index) => index >= next);
    if (sampled.length > 0) await this.read(piece, sampled);
    this.records += count;
  }

  private get directions(): Steps<number | string>[] {
    return this.steps ? [this.steps.byValue, this.steps.byText] : [];
  }

  private async read(piece: Piece, indices: number[]): Promise<void> {
    const records = recordsAt(piece, indices);
    await this.decoders.prepare?.(records);
    const { rows } = this.parser.encoder;
    for (let first = 0; first < records.count; ) {
      const { next, rejected } = this.parser.parse(records, first);
      for (let row = 0; row < rows.count; row++) {
        const record = rows.records[row];
        if (Number.isNaN(rows.labels[row])) this.unlabelled++;
        else if (this.addLabel(rows.labels[row], this.records + indices[record])) this.addTimes(records, record);
      }
      this.unlabelled += rejected.length;
      first = next;
    }
  }

  /** Returns whether this row's time should be read too. */
  private addLabel(label: number, row: number): boolean {
    const { runs, sample, steps } = this;
    const runsBefore = runs.runs;
    if (!this.isMixed) {
      if (!runs.isMixed) runs.add(label);
      steps?.byValue.add(label);
      steps?.byText.add(String(label));
    }
    const startsEarlyRun = runs.runs > runsBefore && runs.runs <= TIMED_RUNS;
    if (!this.wanted.has(row)) return startsEarlyRun;
    sample.add(row, label);
    this.sampled++;
    return startsEarlyRun || this.sampled % TIME_RARITY === 0;
  }

  private addTimes(records: Records, record: number): void {
    for (const { column, cells, timeline } of this.times) {
      const length = this.scratch.write(cells.read(records, record) ?? '');
      const dayFirst = this.spec.declared.dayFirst ?? column.dayFirst;
      timeline.add(readTime(this.scratch.bytes, 0, length, { dayFirst }));
    }
  }
}
