import type { Decoders } from '../../records/parser.js';
import type { RunningExtension } from '../interfaces/run-context.js';
import type { DataSet } from './data-set.js';
import type { Solver } from './solver.js';

/** Returns a solver that shows each fit's records to the extensions, and adds their sections to the model. */
export function watchedSolver(solver: Solver, extensions: RunningExtension[], decoders: Decoders): Pick<Solver, 'fit'> {
  return {
    async fit(job) {
      const watches = extensions.flatMap((extension) => extension.watchFit?.(job.spec, decoders) ?? []);
      const data: DataSet = {
        ...job.data,
        feed: (spec, workers, read) =>
          job.data.feed(spec, workers, (records, sequence) => {
            for (const watch of watches) watch.observe(records);
            return read(records, sequence);
          }),
      };
      const fit = await solver.fit({ ...job, data });
      if (!fit) return undefined;
      const sections = Object.assign({}, ...(await Promise.all(watches.map((watch) => watch.sections()))));
      return { ...fit, model: { ...fit.model, sections } };
    },
  };
}
