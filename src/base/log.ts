/** Values that belong to a log line. An undefined one is left out. Secrets never go here, nor into the message. */
export type LogFields = Record<string, string | number | boolean | undefined>;

export interface Log {
  info(message: string, fields?: LogFields): void;
  warn(message: string, fields?: LogFields): void;
  error(message: string, fields?: LogFields): void;
}

export type LogLine = [level: keyof Log, message: string, fields?: LogFields];

/** Returns a log that passes each line to a function, as a worker thread does to reach the main thread. */
export function forwardingLog(send: (line: LogLine) => void): Log {
  return {
    info: (message, fields) => send(['info', message, fields]),
    warn: (message, fields) => send(['warn', message, fields]),
    error: (message, fields) => send(['error', message, fields]),
  };
}

export const SILENT_LOG: Log = forwardingLog(() => {});

export function writeLine(log: Log, [level, message, fields]: LogLine): void {
  log[level](message, fields);
}

/** Appends the fields as `key=value`. A value that could be mistaken for two is quoted. */
export function withFields(message: string, fields: LogFields = {}): string {
  const pairs = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${key}=${/^[^\s"=\\]+$/.test(String(value)) ? value : JSON.stringify(value)}`);
  return [message, ...pairs].join(' ');
}

/** Adapts a logger that takes only a message, as the library's users supply. */
export function plainLog(logger: Record<keyof Log, (message: string) => void>): Log {
  return forwardingLog(([level, message, fields]) => logger[level](withFields(message, fields)));
}
