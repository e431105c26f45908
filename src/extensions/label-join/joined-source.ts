import type { Layout } from '../../records/spec.js';
import type { Source } from '../../records/stream/source.js';
import type { JoinFigures } from './figures.js';
import type { JoinReport } from './report.js';

/** A source whose pieces carry labels from the join. */
export interface JoinedSource extends Source {
  joinFigures(): JoinFigures;
  /** Joins a sample, and reports how well the two sides match. `layout` is that of the examples. */
  inspectJoin(signal: AbortSignal, layout: Layout | undefined): Promise<JoinReport>;
}
