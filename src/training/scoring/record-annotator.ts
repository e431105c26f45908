import type { Annotations } from '../../learning/evaluation/breakdown.js';
import type { SegmentCodes } from '../../learning/evaluation/segments.js';
import { baselineOfText } from '../../records/features/baseline.js';
import { columnAt } from '../../records/features/columns.js';
import { MissingValues } from '../../records/features/missing.js';
import type { Decoders, Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import { CellReader } from '../workers/cell-reader.js';
import { segmentOf } from './value-coder.js';

/** Does an Annotator's work for a model type that makes no rows of hashed features. It rereads each record. */
export class RecordAnnotator {
  private readonly missing: MissingValues;
  private readonly baseline: CellReader | undefined;
  private readonly columns: [name: string, cells: CellReader][];

  constructor(spec: ModelSpec, columns: string[], { decode }: Decoders) {
    const readerOf = (name: string): CellReader => new CellReader(columnAt(spec.layout, name), spec, { decode });
    const { baseline, missing } = spec.declared;
    this.missing = new MissingValues(missing);
    this.baseline = baseline === undefined ? undefined : readerOf(baseline);
    this.columns = columns.map((name) => [name, readerOf(name)]);
  }

  /** `examples` are the indices of the records to annotate. */
  annotate(records: Records, examples: number[]): Annotations {
    const { baseline, missing } = this;
    const scoreOf = (record: number): number => baselineOfText(baseline?.read(records, record) ?? '', missing);
    const segments = this.columns.map(([column, cells]): SegmentCodes => {
      const texts = examples.map((record) => segmentOf(cells.read(records, record), missing));
      const values = [...new Set(texts)];
      const codeOf = new Map(values.map((value, code) => [value, code]));
      return { column, values, codes: Int32Array.from(texts, (text) => codeOf.get(text) as number) };
    });
    return { baselines: baseline && Float64Array.from(examples, scoreOf), segments };
  }
}
