export const REASONS = ['malformed', 'non_finite', 'label', 'weight', 'too_large'] as const;
export type Reason = (typeof REASONS)[number];

/** Thrown for one bad record, which is then counted and skipped. The message gives the cause and the remedy. */
export class Rejection extends Error {
  constructor(
    readonly reason: Reason,
    message: string,
  ) {
    // Every record of a topic may be bad, and capturing a stack would cost more than parsing a record.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super(message);
    Error.stackTraceLimit = stackTraceLimit;
  }
}

export const malformed = (message: string): Rejection => new Rejection('malformed', message);

export function tooLarge(what: string, setting: string): Rejection {
  return new Rejection('too_large', `${what}; raise input.limits.${setting} if that is intended`);
}

/**
 * Returns the share of bad records that fails a finite run. The default is looser for a few records, which prove
 * little.
 */
export const rejectedShareLimit = (records: number, chosen: number | undefined): number =>
  chosen ?? (records < 100 ? 0.5 : 0.1);
