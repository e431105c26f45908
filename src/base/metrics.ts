import { Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client';

type Labels = Record<string, string | number>;
/** The samples of a labelled metric. A value that is undefined or not finite is left out. */
export type MetricSeries = [labels: Labels, value: number | undefined][];
export type MetricReader = () => MetricSeries | number | undefined;

/** `reportsOnNode` adds Node's own metrics. Only one registry in a process may set it. */
export function createRegistry(pipeline: string, reportsOnNode: boolean): Registry {
  const registry = new Registry();
  registry.setDefaultLabels({ pipeline });
  if (!reportsOnNode) return registry;
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  // These three are gauges with the suffix of a counter, which Prometheus's own linter refuses.
  for (const name of ['handles', 'requests', 'resources']) registry.removeSingleMetric(`nodejs_active_${name}_total`);
  return registry;
}

/** Defines a metric that calls `read` at each scrape. A name that ends in `_total` makes it a counter. */
export function defineMetric(
  registry: Registry,
  name: string,
  help: string,
  labelNames: string[],
  read: MetricReader,
): void {
  const Kind = name.endsWith('_total') ? Counter : Gauge;
  const collect = (): void => {
    const values = read();
    metric.reset();
    if (values === undefined) metric.remove({});
    for (const [labels, value] of Array.isArray(values) ? values : [[{}, values] as MetricSeries[0]]) {
      if (Number.isFinite(value)) metric.inc(labels, value);
    }
  };
  const metric: Counter | Gauge = new Kind({
    name: `freshet_${name}`,
    help,
    labelNames,
    registers: [registry],
    collect,
  });
}

/** The name gets the prefix `freshet_`. A name that ends with `_total` is a counter, and any other is a gauge. */
export type DefineMetric = (name: string, help: string, labelNames: string[], read: MetricReader) => void;
