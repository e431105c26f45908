/* The health of a process. `/readyz`, `/v1/status`, the metrics and the alerts all report from these types. */

/** Every kind of problem, the most serious first. */
export const PROBLEM_TITLES = {
  stopping: 'Stopping',
  starting: 'Starting',
  shard_unavailable: 'Shard unavailable',
  broker_unavailable: 'Broker unavailable',
  registry_unavailable: 'Schema unavailable',
  group_in_use: 'Consumer group in use',
  learning_interrupted: 'Learning interrupted',
  records_rejected: 'Records rejected',
  outcomes_unmatched: 'Outcomes do not match',
  partition_unavailable: 'Partition unavailable',
  checkpoint_failing: 'Checkpoints failing',
  rebuilding: 'Rebuilding',
  guard_holding: 'Held by the guard',
  settling: 'Changed features are settling',
  column_leaks: 'A column gives the label away',
  requests_differ: 'Requests differ from training',
  publishing_failing: 'Publishing failing',
  decision_log_failing: 'Decision log failing',
  model_file_unusable: 'Model file unusable',
  paused: 'Paused',
  backfilling: 'Backfilling',
  no_model: 'No model yet',
} as const;

export type ProblemCode = keyof typeof PROBLEM_TITLES;

export interface Problem {
  code: ProblemCode;
  /** An error makes the process not ready, because it cannot learn or cannot answer. A warning leaves it ready. */
  severity: 'error' | 'warning';
  /** The cause, in whole sentences. It may quote columns and values, so only callers who may see records are shown it. */
  cause: string;
  /** What an operator should do, in whole sentences. It quotes nothing from a record. */
  remedy: string;
  /** When the problem began, in ISO 8601. It is set only if that was before this process noticed it. */
  since?: string;
}

export interface Health {
  /** False while any problem is an error. */
  ready: boolean;
  /** Absent in a process that only serves. `idle` means that the process could learn, but has had no example lately. */
  learning?: 'learning' | 'idle' | 'paused' | 'stopped';
  /** What answers predictions: the live model, a model file, a snapshot, or nothing. */
  serving: 'live' | 'file' | 'snapshot' | 'none';
  /** When the model last learned an example, in ISO 8601. It is absent where that is not known. */
  lastExampleAt?: string;
  /** The current problems, with errors before warnings. */
  problems: (Problem & { since: string })[];
}

/** Turns a fragment of an error message into a sentence. */
export function asSentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1).replace(/\.?$/, '.');
}

export function shardUnavailable(name: string, reason: string): Problem {
  return {
    code: 'shard_unavailable',
    severity: 'error',
    cause: asSentence(`shard ${name} cannot be used: ${reason}`),
    remedy: 'Check that the shard runs and can be reached. It is used again as soon as it answers.',
  };
}

/** `progress` says how far the model has come, as in "has learned 10 examples". */
export function rebuilding(progress: string): Problem {
  return {
    code: 'rebuilding',
    severity: 'error',
    cause: `The model was lost, and is learning again from its source. It ${progress}.`,
    remedy:
      'It is served and published once it has caught up. Restoring a backup of the state is quicker. ' +
      'To accept the model as it is, run "freshet release".',
  };
}

export function checkpointFailing(writer: string, reason: string): Problem {
  return {
    code: 'checkpoint_failing',
    severity: 'error',
    cause: `${writer} could not write its latest checkpoint. ${reason}`,
    remedy: 'Fix the state folder or free some space before the process stops. The write is retried every state.every.',
  };
}
