import type { Registry } from 'prom-client';
import { type Health, PROBLEM_TITLES, type Problem, type ProblemCode } from '../base/health.js';
import { createRegistry, defineMetric } from '../base/metrics.js';
import type { Status } from '../parameter-server/rpc/generated/shard.js';
import type { ModelSource } from './predictor.js';

const CHECK_EVERY_MS = 1000;
/** A trainer that has learned nothing for this long is idle. */
export const IDLE_AFTER_MS = 5000;
const CODES = Object.keys(PROBLEM_TITLES) as ProblemCode[];
const ALLOWS_LEARNING: ProblemCode[] = ['rebuilding', 'checkpoint_failing'];
const HIDDEN_CAUSE = 'The cause is in the log, and on the status page for those who may see it.';

const STOPPING: Problem = {
  code: 'stopping',
  severity: 'error',
  cause: 'The process has been asked to stop.',
  remedy: 'Send requests to another process.',
};

/** What health needs to know of a process that also learns. */
export interface MonitoredTrainer {
  /** Whether it starts from a model file, and so should answer before it has learned. */
  readonly hasSeed: boolean;
  /** Whether it is a solver of finite data, which keeps working long after it has read the last example. */
  readonly isSolving?: boolean;
  readonly totals: { readonly lastExampleAt: number | undefined };
  /** What keeps it from learning, and what else an operator should know. */
  problems(): Problem[];
  /** The latest status of each shard. */
  shardStatuses(): Status[];
}

export interface MonitoredProcess {
  name: string;
  models: ModelSource;
  /** Absent in a process that only serves. */
  trainer: MonitoredTrainer | undefined;
  /** Those of scoring a topic, in a process that only serves. A trainer counts them among its own. */
  scoringProblems(): Problem[];
  isStopping(): boolean;
  /** Whether a prediction would be answered just now. */
  canAnswer(): boolean;
}

function bySeriousness(a: Problem, b: Problem): number {
  if (a.severity !== b.severity) return a.severity === 'error' ? -1 : 1;
  return CODES.indexOf(a.code) - CODES.indexOf(b.code);
}

/** Gathers the problems of a process's parts into the one account that probes, metrics and the page all show. */
export class HealthMonitor {
  private readonly registry: Registry;
  private noticedAt = new Map<ProblemCode, string>();
  /** The start of a problem must be known even if nobody asked at the time. */
  private readonly timer = setInterval(() => this.problems(), CHECK_EVERY_MS).unref();

  constructor(private readonly process: MonitoredProcess) {
    this.registry = createRegistry(process.name, false);
    this.defineMetrics();
  }

  /** Causes may quote records and name hosts, so they are left out for callers who have not authenticated. */
  health(showsCauses = true): Health {
    const problems = this.problems();
    const lastExampleAt = this.lastExampleAt();
    return {
      ready: problems.every(({ severity }) => severity !== 'error'),
      learning: this.learning(problems, lastExampleAt),
      serving: this.serving(),
      lastExampleAt: lastExampleAt === undefined ? undefined : new Date(lastExampleAt).toISOString(),
      problems: showsCauses ? problems : problems.map((problem) => ({ ...problem, cause: HIDDEN_CAUSE })),
    };
  }

  renderMetrics(): Promise<string> {
    return this.registry.metrics();
  }

  close(): void {
    clearInterval(this.timer);
  }

  private problems(): Health['problems'] {
    const { models, trainer, isStopping } = this.process;
    const ofTrainer = trainer?.problems() ?? this.process.scoringProblems();
    const ofModels = (models.problems?.() ?? []).map((problem): Problem => {
      // A new trainer is as it should be while it waits for its first records.
      const isExpected = trainer !== undefined && !trainer.hasSeed && problem.code === 'no_model';
      return isExpected ? { ...problem, severity: 'warning' } : problem;
    });
    // Both may report one fault, such as a missing shard, and then the more serious report stands for both.
    const isOutranked = (problem: Problem, others: Problem[], winsTies: boolean): boolean =>
      others.some((other) => other.code === problem.code && bySeriousness(other, problem) < (winsTies ? 0 : 1));
    const problems = [
      ...(isStopping() ? [STOPPING] : []),
      ...ofTrainer.filter((problem) => !isOutranked(problem, ofModels, true)),
      ...ofModels.filter((problem) => !isOutranked(problem, ofTrainer, false)),
    ].sort(bySeriousness);
    const now = new Date().toISOString();
    this.noticedAt = new Map(problems.map(({ code }) => [code, this.noticedAt.get(code) ?? now]));
    return problems.map((problem) => ({ ...problem, since: problem.since ?? this.noticedAt.get(problem.code) ?? now }));
  }

  /** In epoch milliseconds. The shards know it for all trainers, and across restarts. */
  private lastExampleAt(): number | undefined {
    const { models, trainer } = this.process;
    const statuses = [...(trainer?.shardStatuses() ?? []), ...(models.statuses?.() ?? [])];
    const ofShards = statuses.map((status) => status?.learnedAt ?? 0);
    return Math.max(trainer?.totals.lastExampleAt ?? 0, ...ofShards) || undefined;
  }

  private learning(problems: Problem[], lastExampleAt = 0): Health['learning'] {
    const { trainer } = this.process;
    if (!trainer) return undefined;
    // Predictions notice a stalled shard sooner than the trainer does. Their other problems do not keep it from learning.
    const lacksShard = problems.some(({ code }) => code === 'shard_unavailable');
    const cannotLearn = trainer
      .problems()
      .some(({ code, severity }) => severity === 'error' && !ALLOWS_LEARNING.includes(code));
    if (lacksShard || cannotLearn) return 'stopped';
    if (trainer.shardStatuses()[0]?.paused) return 'paused';
    return trainer.isSolving || Date.now() - lastExampleAt < IDLE_AFTER_MS ? 'learning' : 'idle';
  }

  private serving(): Health['serving'] {
    if (!this.process.canAnswer()) return 'none';
    const { source } = this.process.models.state();
    return source === 'shards' ? 'live' : source;
  }

  private defineMetrics(): void {
    const { registry } = this;
    // Alerts tell trainers from servers by this metric.
    if (this.process.trainer)
      defineMetric(registry, 'ready', 'Whether the trainer has no problem that is an error', [], () =>
        Number(this.health().ready),
      );
    defineMetric(registry, 'problem', 'A problem that the process has now', ['code', 'severity', 'remedy'], () => {
      const labelSets = this.problems().map(({ code, severity, remedy }) => ({ code, severity, remedy }));
      // Two shards may have the same problem, which is then one series.
      const distinct = new Map(labelSets.map((labels) => [JSON.stringify(labels), labels]));
      return [...distinct.values()].map((labels) => [labels, 1]);
    });
    defineMetric(registry, 'last_example_timestamp_seconds', 'When the model last learned an example', [], () => {
      const time = this.lastExampleAt();
      return time && time / 1000;
    });
  }
}

/** The body of `/readyz`: the verdict, and then a line for each problem. */
export function describeHealth(isReady: boolean, problems: Problem[]): string {
  const lines = problems.map(({ code, cause, remedy }) => `${PROBLEM_TITLES[code]}: ${cause} ${remedy}`);
  return `${[isReady ? 'ready' : 'not ready', ...lines].join('\n')}\n`;
}
