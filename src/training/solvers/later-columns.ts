import { LaterColumns, withLaterColumns } from '../../records/features/later-columns.js';
import type { DataSet } from './data-set.js';
import type { Fit, Solver, SolverJob } from './solver.js';

/** Runs a fit, and adds to the model's spec any columns that appeared only after the first records. */
export async function fitNotingColumns(solver: Pick<Solver, 'fit'>, job: SolverJob): Promise<Fit | undefined> {
  const columns = new LaterColumns();
  const data: DataSet = {
    ...job.data,
    feed: (spec, workers, read) =>
      job.data.feed(spec, workers, async (records, sequence) => {
        const counts = await read(records, sequence);
        columns.addAll(counts.laterColumns ?? []);
        return counts;
      }),
  };
  const fit = await solver.fit({ ...job, data });
  return fit && { ...fit, model: { ...fit.model, spec: withLaterColumns(fit.model.spec, [columns.save()]) } };
}
