import type { Registry } from 'prom-client';
import type { Problem } from '../base/health.js';
import { createRegistry, type DefineMetric, defineMetric } from '../base/metrics.js';
import type { Records } from '../records/parser.js';
import type { ModelSpec } from '../records/spec.js';
import type { Query } from './instances.js';
import type { Scores } from './predictor.js';

/** The records of one request for predictions from the default model. They are valid only during the call. */
export interface ScoredRequest {
  spec: ModelSpec;
  /** With their supplied columns. Those of other requests may be among them. */
  records: Records;
  /** The indices of the request's records that got a prediction. */
  scored: number[];
  /** Whether the records are candidates. */
  isRanking: boolean;
  /** The fields that the model does not know, by record. */
  unknownFields: ReadonlyMap<number, string[]>;
}

/** Sees the requests of every transport. Without `showsValues`, what it reports has nothing that came from a record. */
export interface RequestWatch {
  /** Whether `observe` should get the next request. Callers wait for both. */
  wantsRequest(): boolean;
  observe(request: ScoredRequest): void;
  problems(): Problem[];
  defineMetrics(define: DefineMetric, showsValues: boolean): void;
  /** Returns its part of `/v1/status`. */
  status(showsValues: boolean): object;
  close(): void;
}

/** The extensions that watch the requests of one server, taken together. */
export class RequestWatches {
  readonly all: RequestWatch[] = [];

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
