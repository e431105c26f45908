import type { Records } from '../records/parser.js';
import type { ColumnSupplier, SuppliedRecords } from './column-supplier.js';
import type { Predictor } from './predictor.js';

/** Returns a predictor that first looks up the supplied columns of records that do not carry them already. */
export function withSuppliedColumns(predictor: Predictor, supplierOf: () => ColumnSupplier | undefined): Predictor {
  const supply = async (records: Records): Promise<Partial<SuppliedRecords>> =>
    (!records.layout.supplied && (await supplierOf()?.supply(records, predictor.spec))) || {};
  return {
    ...predictor,
    get supplier() {
      return supplierOf();
    },
    async predict(requests, deadline, wantsUncertainties) {
      const { records = requests, valuesOf } = await supply(requests);
      return { ...(await predictor.predict(records, deadline, wantsUncertainties)), records, suppliedOf: valuesOf };
    },
    async explain(requests, deadline) {
      const { records = requests, valuesOf } = await supply(requests);
      const scores = await predictor.explain(records, deadline);
      const results = scores.results.map((result, record) => result && { ...result, history: valuesOf?.(record) });
      return { ...scores, results };
    },
  };
}
