import type { Registry } from 'prom-client';
import { componentsOf } from '../base/components.js';
import type { Problem } from '../base/health.js';
import { createRegistry, defineMetric } from '../base/metrics.js';
import type { Records } from '../records/parser.js';
import type { ModelSpec } from '../records/spec.js';
import type { Query } from './instances.js';
import type { Scores } from './predictor.js';
import type { RequestWatch, ServingContext, ServingExtension } from './serving-extension.js';

/** The extensions that watch the requests of one server, taken together. */
export class RequestWatches {
  readonly all: RequestWatch[] = [];

  async open(server: ServingContext): Promise<void> {
    for (const extension of componentsOf<ServingExtension>('extension'))
      if (extension.watchRequests) this.all.push(await extension.watchRequests(server));
  }

  /** Takes records that were scored together. `entries` has the query of each, and a query's records are adjacent. */
  observe(spec: ModelSpec, requested: Records, scores: Scores<unknown>, entries: { query: Query }[]): void {
    const { results, unknownFields, records = requested } = scores;
    for (const watch of this.all) {
      let record = 0;
      while (record < entries.length && watch.wantsRequest()) {
        const { query } = entries[record];
        const scored: number[] = [];
        for (; entries[record]?.query === query; record++) if (results[record] !== undefined) scored.push(record);
        if (query.model === undefined)
          watch.observe({ spec, records, scored, unknownFields, isRanking: query.noun === 'candidates' });
      }
    }
  }

  problems(): Problem[] {
    return this.all.flatMap((watch) => watch.problems());
  }

  status(showsValues: boolean): object {
    return Object.assign({}, ...this.all.map((watch) => watch.status(showsValues)));
  }

  createMetrics(pipeline: string, showsValues: boolean): Registry {
    const registry = createRegistry(pipeline, false);
    for (const watch of this.all) watch.defineMetrics((...metric) => defineMetric(registry, ...metric), showsValues);
    return registry;
  }

  close(): void {
    for (const watch of this.all) watch.close();
  }
}
