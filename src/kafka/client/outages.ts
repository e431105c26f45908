import { failure } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { type RetryPolicy, retry } from '../../base/retry.js';

/** Either no broker could be reached, or the cluster is there but the topic is not ready for use. */
type OutageKind = 'unreachable' | 'unavailable';

/** A failed request that may succeed later. The message states the problem, without a full stop. */
export class KafkaOutage extends Error {
  constructor(
    problem: string,
    /** A routine outage that should soon pass is quiet, which means that it is not logged. */
    readonly details: { kind: OutageKind; remedy: string; isQuiet: boolean; cause: unknown },
  ) {
    super(problem);
  }
}

/** Repeats an operation while it throws a `KafkaOutage`. Each kind of outage has its own timeout, in milliseconds. */
export function retryOutages<Result>(
  operation: () => Promise<Result>,
  timeouts: Record<OutageKind, number>,
  log: Log,
  signal?: AbortSignal,
): Promise<Result | undefined> {
  const policyFor = (kind: OutageKind): RetryPolicy => ({
    timeout: timeouts[kind],
    signal,
    isRetryable: (error) => error instanceof KafkaOutage && error.details.kind === kind,
    report({ message, details }: KafkaOutage) {
      if (!details.isQuiet) log.warn(`${message}. Trying again.`);
    },
    giveUp: ({ message, details }: KafkaOutage) => failure(`${message}. ${details.remedy}.`, details.cause),
  });
  return retry(() => retry(operation, policyFor('unreachable')), policyFor('unavailable'));
}
