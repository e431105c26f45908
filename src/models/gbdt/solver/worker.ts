import type { Decoders, Records } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import { cutBins } from './bins.js';
import { Booster, type TrainingProblem } from './booster.js';
import { ChunkReader, type KeyStats } from './chunk-reader.js';
import { mapKeys, maxValuesOf, type RowChunk, slicesOf } from './chunks.js';
import { Collective, type ExchangeBuffers } from './collective.js';
import { type FeaturePlan, NO_FEATURE, planFeatures } from './feature-plan.js';
import { summarizeLabels } from './objective.js';
import type { TreeSettings } from './settings.js';
import type { IndexRange } from './shared-arrays.js';
import { addValue, createSketches, heightOf, type Sketches } from './sketch.js';

export interface TreeWorkerOptions {
  spec: ModelSpec;
  settings: TreeSettings;
  /** The worker's index among the threads of this process. */
  index: number;
  minRowsToName: number;
}

interface SketchTask {
  plan: FeaturePlan;
  chunks: RowChunk[];
  rows: IndexRange;
  firstRow: number;
}

function sketch({ plan, chunks, rows, firstRow }: SketchTask, seed: number): Sketches {
  const sketches = createSketches(plan.counts.map((count, feature) => count * plan.hasValues[feature]));
  const slices = plan.hasValues.includes(1) ? slicesOf(chunks, rows) : [];
  const binCodes = new Int32Array(maxValuesOf(slices));
  let row = firstRow + rows.from;
  for (const slice of slices) {
    const { starts, values, reader } = slice.chunk;
    const first = starts[slice.from];
    mapKeys(slice, plan.binCodes[reader], binCodes);
    for (let source = slice.from; source < slice.to; source++) {
      const height = heightOf(row++, seed);
      for (let at = starts[source], end = starts[source + 1]; at < end; at++) {
        const binCode = binCodes[at - first];
        if (binCode !== NO_FEATURE && (binCode & 255) === 0)
          addValue(sketches, binCode >> 8, values ? values[at] : 1, height);
      }
    }
  }
  return sketches;
}

/** Creates a worker's methods, which are listed in the order that a fit calls them. */
export const createWorker = (
  { spec, settings, index, minRowsToName }: TreeWorkerOptions,
  decoders: Decoders,
  relay: () => void,
) => {
  const reader = new ChunkReader(spec, decoders, index, minRowsToName);
  let booster: Booster;
  return {
    async read({ records, isTraining }: { records: Records; isTraining: boolean }) {
      await decoders.prepare?.(records);
      return reader.read(records, isTraining);
    },
    keyStats: (_: undefined) => reader.keyStats(),
    summarize: (chunks: RowChunk[]) => summarizeLabels(chunks, spec),
    plan: (readerStats: KeyStats[]) => planFeatures(readerStats, settings),
    sketch: (task: SketchTask) => sketch(task, settings.seed),
    cut: ({ plan, sketches }: { plan: FeaturePlan; sketches: Sketches[] }) => cutBins(plan, sketches, settings),
    load({ problem, buffers }: { problem: TrainingProblem; buffers: ExchangeBuffers }): void {
      booster = new Booster(problem, new Collective(buffers, buffers.local.from + index, relay), buffers.local);
    },
    /** All workers grow the same trees, so only the first returns them. */
    round({ round, measuresTraining }: { round: number; measuresTraining: boolean }) {
      const result = booster.round(round, measuresTraining);
      return index === 0 ? result : { trees: [] };
    },
  };
};

export type TreeWorker = ReturnType<typeof createWorker>;
