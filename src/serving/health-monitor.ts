import type { Registry } from 'prom-client';
import { type Health, PROBLEM_TITLES, type Problem, type ProblemCode } from '../base/health.js';
import { createRegistry, defineMetric } from '../base/metrics.js';
import type { Status } from '../parameter-server/rpc/generated/shard.js';
import type { ModelSource } from './predictor.js';

const CHECK_EVERY_MS = 1000;
/** A trainer that has learned nothing for this long is idle. */
export const IDLE_AFTER_MS = 5000;
const CODES = Object.keys(PROBLEM_TITLES) as ProblemCode[];
/** Errors under which a trainer still learns. */
const ALLOWS_LEARNING: ProblemCode[] = ['rebuilding', 'checkpoint_failing'];
const HIDDEN_CAUSE = 'The cause is in the log, and on the status page for authorised users.';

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
  /** Returns what keeps the trainer from learning, and what else an operator should know. */
  problems(): Problem[];
  /** The latest status of each shard. */
  shardStatuses(): Status[];
}

export interface MonitoredProcess {
  name: string;
  models: ModelSource;
  /** Absent in a process that only serves. */
  trainer: MonitoredTrainer | undefined;
  /** Returns the problems of scoring a topic, in a process that only serves. A trainer's own problems include them. */
  scoringProblems(): Problem[];
  choosingProblems?(): Problem[];
  isStopping(): boolean;
  /** Returns what is wrong with the requests themselves. */
  requestProblems?(): Problem[];
  /** Whether a prediction would be answered just now. */
  canAnswer(): boolean;
}

function bySeriousness(a: Problem, b: Problem): number {
  if (a.severity !== b.severity) return a.severity === 'error' ? -1 : 1;
  return CODES.indexOf(a.code) - CODES.indexOf(b.code);
}

/** Merges the problems of a process's parts into one report, which the probes, the metrics and `/v1/status` all show. */
export class HealthMonitor {
  private readonly registry: Registry;
  private noticedAt = new Map<ProblemCode, string>();
  /** Polling records when a problem began, even if nobody asked for the health at that time. */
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
    const trainerProblems = trainer?.problems() ?? this.process.scoringProblems();
    const modelProblems = (models.problems?.() ?? []).map((problem): Problem => {
      // A new trainer is expected to have no model while it waits for its first records, as is a server in a cold start.
      const isNew = (trainer !== undefined && !trainer.hasSeed) || this.process.canAnswer();
      const isExpected = isNew && problem.code === 'no_model';
      return isExpected ? { ...problem, severity: 'warning' } : problem;
    });
    // Both may report one fault, such as a missing shard. The more serious report is kept, or on a tie the trainer's.
    const isAnyError = (reports: Problem[], code: ProblemCode): boolean =>
      reports.some((other) => other.code === code && other.severity === 'error');
    const trainerWins = ({ code, severity }: Problem): boolean =>
      severity === 'error' ? isAnyError(trainerProblems, code) : trainerProblems.some((other) => other.code === code);
    const problems = [
      ...(isStopping() ? [STOPPING] : []),
      ...(this.process.requestProblems?.() ?? []),
      ...trainerProblems.filter(({ code, severity }) => severity === 'error' || !isAnyError(modelProblems, code)),
      ...modelProblems.filter((problem) => !trainerWins(problem)),
      ...(this.process.choosingProblems?.() ?? []),
    ].sort(bySeriousness);
    const now = new Date().toISOString();
    this.noticedAt = new Map(problems.map(({ code }) => [code, this.noticedAt.get(code) ?? now]));
    return problems.map((problem) => ({ ...problem, since: problem.since ?? this.noticedAt.get(problem.code) ?? now }));
  }

  /** In epoch milliseconds. The shards track this time for all trainers, and across restarts. */
  private lastExampleAt(): number | undefined {
    const { models, trainer } = this.process;
    const statuses = [...(trainer?.shardStatuses() ?? []), ...(models.statuses?.() ?? [])];
    const shardTimes = statuses.map((status) => status?.learnedAt ?? 0);
    return Math.max(trainer?.totals.lastExampleAt ?? 0, ...shardTimes) || undefined;
  }

  private learning(problems: Problem[], lastExampleAt = 0): Health['learning'] {
    const { trainer } = this.process;
    if (!trainer) return undefined;
    // Predictions notice a stalled shard sooner than the trainer does. Serving's other problems do not stop learning.
    const isMissingShard = problems.some(({ code }) => code === 'shard_unavailable');
    const cannotLearn = trainer
      .problems()
      .some(({ code, severity }) => severity === 'error' && !ALLOWS_LEARNING.includes(code));
    if (isMissingShard || cannotLearn) return 'stopped';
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
      defineMetric(registry, 'ready', 'Whether the trainer is free of problems of error severity', [], () =>
        Number(this.health().ready),
      );
    defineMetric(
      registry,
      'problem',
      'One series for each current problem of the process',
      ['code', 'severity', 'remedy'],
      () => {
        const labelSets = this.problems().map(({ code, severity, remedy }) => ({ code, severity, remedy }));
        // Two shards may have the same problem, which is then one series.
        const distinct = new Map(labelSets.map((labels) => [JSON.stringify(labels), labels]));
        return [...distinct.values()].map((labels) => [labels, 1]);
      },
    );
    defineMetric(registry, 'last_example_timestamp_seconds', 'When the model last learned an example', [], () => {
      const time = this.lastExampleAt();
      return time && time / 1000;
    });
  }
}

/** Returns the body of `/readyz`: whether the process is ready, and then a line for each problem. */
export function describeHealth(isReady: boolean, problems: Problem[]): string {
  const lines = problems.map(({ code, cause, remedy }) => `${PROBLEM_TITLES[code]}: ${cause} ${remedy}`);
  return `${[isReady ? 'ready' : 'not ready', ...lines].join('\n')}\n`;
}
