/** What every layer logs through. Values from users go into the message quoted, and secrets never do. */
export interface Log {
  info(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

export type LogLine = [level: keyof Log, message: string];

/** A log that hands each line on, as a thread's does to the main thread. */
export function forwardingLog(send: (line: LogLine) => void): Log {
  return {
    info: (message) => send(['info', message]),
    warn: (message) => send(['warn', message]),
    error: (message) => send(['error', message]),
  };
}
