/* The one account of a process's health. `/readyz`, `/v1/status`, the metrics, the alerts and the page all show it. */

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
  publishing_failing: 'Publishing failing',
  model_file_unusable: 'Model file unusable',
  paused: 'Paused',
  no_model: 'No model yet',
} as const;

export type ProblemCode = keyof typeof PROBLEM_TITLES;

export interface Problem {
  code: ProblemCode;
  /** With an error the process is not ready, since it cannot learn or cannot answer. With a warning it still is. */
  severity: 'error' | 'warning';
  /** Whole sentences. They may quote column names and values, so they are shown only to callers who may see records. */
  cause: string;
  /** What an operator should do, in whole sentences. It quotes nothing from a record. */
  remedy: string;
  /** When it began, in ISO 8601, if that was before this process noticed it. */
  since?: string;
}

export interface Health {
  /** False while any problem is an error. */
  ready: boolean;
  /** Absent in a process that only serves. `idle` means that it could learn, but no example has come lately. */
  learning?: 'learning' | 'idle' | 'paused' | 'stopped';
  /** What answers predictions: the live model, a model file, the guard's snapshot, or nothing. */
  serving: 'live' | 'file' | 'snapshot' | 'none';
  /** When the model last learned an example, in ISO 8601. It is absent where that is not known. */
  lastExampleAt?: string;
  /** Errors first. `since` is in ISO 8601. */
  problems: (Problem & { since: string })[];
}

/** A fragment of an error message, as a sentence. */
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
    remedy: 'Mend its state folder or free some space before it stops. It tries again at each state.every.',
  };
}
