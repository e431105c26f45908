import type { Decoders, Records } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import { cutBins } from './bins.js';
import { Booster, type Problem } from './booster.js';
import { type Chunk, piecesOf, translate, widestOf } from './chunks.js';
import { summarizeLabels } from './objective.js';
import { NO_ROUTE, type Plan, planFeatures } from './plan.js';
import { type Census, ChunkReader } from './reader.js';
import type { TreeSettings } from './settings.js';
import type { Span } from './shared-arrays.js';
import { addValue, createSketches, heightOf, type Sketches } from './sketch.js';
import { Collective, type Mailroom } from './team.js';

export interface Opening {
  spec: ModelSpec;
  settings: TreeSettings;
  /** Among the threads of this process. */
  index: number;
  nameAt: number;
}

interface SketchTask {
  plan: Plan;
  chunks: Chunk[];
  rows: Span;
  firstRow: number;
}

function sketch({ plan, chunks, rows, firstRow }: SketchTask, seed: number): Sketches {
  const sketches = createSketches(plan.counts.map((count, feature) => count * plan.hasValues[feature]));
  const pieces = plan.hasValues.includes(1) ? piecesOf(chunks, rows) : [];
  const routes = new Int32Array(widestOf(pieces));
  let row = firstRow + rows.from;
  for (const piece of pieces) {
    const { starts, values, reader } = piece.chunk;
    const first = starts[piece.from];
    translate(piece, plan.routes[reader], routes);
    for (let source = piece.from; source < piece.to; source++) {
      const height = heightOf(row++, seed);
      for (let at = starts[source], end = starts[source + 1]; at < end; at++) {
        const route = routes[at - first];
        if (route !== NO_ROUTE && (route & 255) === 0) addValue(sketches, route >> 8, values ? values[at] : 1, height);
      }
    }
  }
  return sketches;
}

/** What a thread does for a fit, in the order in which it is asked. */
export const createWorker = ({ spec, settings, index, nameAt }: Opening, decoders: Decoders, relay: () => void) => {
  const reader = new ChunkReader(spec, decoders, index, nameAt);
  let booster: Booster;
  return {
    async read({ records, isLearned }: { records: Records; isLearned: boolean }) {
      await decoders.prepare?.(records);
      return reader.read(records, isLearned);
    },
    census: (_: undefined) => reader.census(),
    summarize: (chunks: Chunk[]) => summarizeLabels(chunks, spec),
    plan: (censuses: Census[]) => planFeatures(censuses, settings),
    sketch: (task: SketchTask) => sketch(task, settings.seed),
    cut: ({ plan, sketches }: { plan: Plan; sketches: Sketches[] }) => cutBins(plan, sketches, settings),
    load({ problem, room }: { problem: Problem; room: Mailroom }): void {
      booster = new Booster(problem, new Collective(room, room.local.from + index, relay), room.local);
    },
    /** All workers grow the same trees, so only the first sends them. */
    round({ round, measuresTraining }: { round: number; measuresTraining: boolean }) {
      const result = booster.round(round, measuresTraining);
      return index === 0 ? result : { trees: [] };
    },
  };
};

export type TreeWorker = ReturnType<typeof createWorker>;
