import type { Decoders } from '../../records/parser.js';
import type { FitWatch, RunningExtension } from '../interfaces/run-context.js';
import type { RecordCounts } from '../monitoring/totals.js';
import type { DataSet } from './data-set.js';
import type { Solver } from './solver.js';

/** A section's key, and its frames in base64. */
type SectionText = [key: string, frames: string[]];

/** A solver that caches its data stores the counts as JSON. The sections go with them, as the data is not read again. */
interface CountsWithSections extends RecordCounts {
  sections?: SectionText[];
}

async function sectionsOf(watches: FitWatch[]): Promise<SectionText[]> {
  const all = await Promise.all(watches.map((watch) => watch.sections()));
  return all
    .flatMap((sections) => Object.entries(sections))
    .map(([key, frames]) => [key, frames.map((frame) => Buffer.from(frame).toString('base64'))]);
}

/** Returns a solver that shows each fit's records to the extensions, and adds their sections to the model. */
export function watchedSolver(solver: Solver, extensions: RunningExtension[], decoders: Decoders): Pick<Solver, 'fit'> {
  return {
    async fit(job) {
      let kept: SectionText[] = [];
      const data: DataSet = {
        ...job.data,
        async feed(spec, workers, read): Promise<CountsWithSections> {
          const watches = extensions.flatMap((extension) => extension.watchFit?.(job.spec, decoders) ?? []);
          const counts = await job.data.feed(spec, workers, (records, sequence) => {
            for (const watch of watches) watch.observe(records);
            return read(records, sequence);
          });
          kept = await sectionsOf(watches);
          return { ...counts, sections: kept };
        },
        recall({ sections = [], ...counts }: CountsWithSections) {
          kept = sections;
          job.data.recall(counts);
        },
      };
      const fit = await solver.fit({ ...job, data });
      const sections = kept.map(([key, frames]) => [key, frames.map((frame) => Buffer.from(frame, 'base64'))]);
      return fit && { ...fit, model: { ...fit.model, sections: Object.fromEntries(sections) } };
    },
  };
}
