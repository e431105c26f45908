export const REASONS = ['malformed', 'non_finite', 'label', 'weight', 'too_large'] as const;
export type Reason = (typeof REASONS)[number];

/** Thrown for one bad record, which is then counted and skipped. The message gives the cause and the remedy. */
export class Rejection extends Error {
  constructor(
    readonly reason: Reason,
    message: string,
  ) {
    // A feed can be wrong in every record, and capturing a stack would cost more than reading one.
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

/** The share of bad records past which a finite run fails. One in a handful says less than a tenth of thousands, hence two defaults. */
export const toleratedShare = (records: number, chosen: number | undefined): number =>
  chosen ?? (records < 100 ? 0.5 : 0.1);
