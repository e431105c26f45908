import type { Layout } from '../../records/spec.js';
import type { Source } from '../../records/stream/source.js';
import type { JoinFigures } from './figures.js';
import type { JoinReport } from './report.js';

/** A source whose pieces carry the labels that their outcomes give them. */
export interface JoinedSource extends Source {
  joinFigures(): JoinFigures;
  /** Joins a sample, whose examples have this layout, and reports how well the two sides match. */
  inspectJoin(signal: AbortSignal, layout: Layout | undefined): Promise<JoinReport>;
}
