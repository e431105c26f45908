/**
 * - `usage`: the call or the configuration is wrong (exit 2).
 * - `failed`: the run cannot continue (exit 1).
 * - `interrupted`: a passing fault, such as a lost shard or a rebalance. Reading resumes from the stored positions.
 */
export type ErrorCode = 'usage' | 'failed' | 'interrupted';

/** An expected failure. Its message names the place, the cause and the remedy, and is shown without a stack. */
export class FreshetError extends Error {
  constructor(
    readonly code: ErrorCode,
    message: string,
    cause?: unknown,
  ) {
    super(message, { cause });
    this.name = 'FreshetError';
  }
}

export const usageError = (message: string, cause?: unknown): FreshetError => new FreshetError('usage', message, cause);
export const failure = (message: string, cause?: unknown): FreshetError => new FreshetError('failed', message, cause);
export const interruption = (message: string, cause?: unknown): FreshetError =>
  new FreshetError('interrupted', message, cause);

export function isInterruption(error: unknown): boolean {
  return error instanceof FreshetError && error.code === 'interrupted';
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Returns where a user's code threw, as " at FILE:LINE:COLUMN", or '' if the stack does not say. */
export function stackLocationOf(error: unknown): string {
  const line = (error as Error)?.stack?.split('\n').find((one) => /^\s+at (?!.*\bnode:).*:\d+:\d+/.test(one));
  const frame = /\(?(?:file:\/\/)?([^\s(]+:\d+:\d+)\)?$/.exec(line ?? '');
  return frame ? ` at ${frame[1]}` : '';
}

/** Escapes, shortens and quotes a user's text for a message. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 60 ? `${text.slice(0, 57)}...` : text);
}

/** An error as plain data, so that its code survives being sent between threads. */
export interface PortableError {
  code: ErrorCode | undefined;
  message: string;
}

export function toPortable(error: unknown): PortableError {
  if (error instanceof FreshetError) return { code: error.code, message: error.message };
  return { code: undefined, message: (error instanceof Error && error.stack) || String(error) };
}

export function fromPortable({ code, message }: PortableError): Error {
  return code ? new FreshetError(code, message) : new Error(message);
}
