import { createRequire } from 'node:module';
import type pino from 'pino';
import type { LogLine } from './log.js';
import { forwardingLog, type Log, withFields } from './log.js';
import { printable } from './printable.js';

export const LOG_LEVELS = ['info', 'warn', 'error', 'silent'] as const;
export const LOG_FORMATS = ['text', 'json'] as const;

export interface LogOptions {
  logLevel: (typeof LOG_LEVELS)[number];
  logFormat: (typeof LOG_FORMATS)[number];
}

function writeText([level, message, fields]: LogLine): void {
  // On a terminal, the line replaces the progress bar, which then draws itself again below.
  const clearLine = process.stderr.isTTY ? '\r\x1b[K' : '';
  const text = printable(withFields(message, fields));
  process.stderr.write(`${clearLine}${new Date().toISOString()} ${level.toUpperCase().padEnd(5)} ${text}\n`);
}

export function createLog({ logLevel, logFormat }: LogOptions): Log {
  if (logFormat === 'text') {
    return forwardingLog((line) => {
      if (LOG_LEVELS.indexOf(line[0]) >= LOG_LEVELS.indexOf(logLevel)) writeText(line);
    });
  }
  // pino is loaded only here, because it would add a tenth to the time of a small run.
  const createPino: typeof pino = createRequire(import.meta.url)('pino');
  const formatters = { level: (level: string) => ({ level }) };
  const logger = createPino(
    { level: logLevel, base: undefined, timestamp: createPino.stdTimeFunctions.isoTime, formatters },
    process.stderr,
  );
  return forwardingLog(([level, message, fields]) => logger[level]({ ...fields }, message));
}
