import { LaterColumns, withLaterColumns } from '../../records/features/later-columns.js';
import type { DataSet } from './data-set.js';
import type { Fit, Solver, SolverJob } from './solver.js';

/** Fits a model whose spec lists the columns that its data had, and that the first records lacked. */
export async function fitNotingColumns(solver: Solver, job: SolverJob): Promise<Fit | undefined> {
  const columns = new LaterColumns();
  const data: DataSet = {
    ...job.data,
    feed: (spec, lanes, read) =>
      job.data.feed(spec, lanes, async (records, sequence) => {
        const reading = await read(records, sequence);
        columns.addAll(reading.laterColumns ?? []);
        return reading;
      }),
  };
  const fit = await solver.fit({ ...job, data });
  return fit && { ...fit, model: { ...fit.model, spec: withLaterColumns(fit.model.spec, [columns.save()]) } };
}
