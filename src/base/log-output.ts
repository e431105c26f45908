import { createRequire } from 'node:module';
import type pino from 'pino';
import { forwardingLog, type Log } from './log.js';
import { printable } from './printable.js';

export { printable };

export const LOG_LEVELS = ['info', 'warn', 'error', 'silent'] as const;
export const LOG_FORMATS = ['text', 'json'] as const;

export interface LogOptions {
  logLevel: (typeof LOG_LEVELS)[number];
  logFormat: (typeof LOG_FORMATS)[number];
}

function writeText(level: string, message: string): void {
  // On a terminal, the line takes the place of the progress bar, which then draws itself below.
  const start = process.stderr.isTTY ? '\r\x1b[K' : '';
  process.stderr.write(
    `${start}${new Date().toISOString().slice(11, 19)} ${level.toUpperCase().padEnd(5)} ${printable(message)}\n`,
  );
}

export function createLog({ logLevel, logFormat }: LogOptions): Log {
  if (logFormat === 'text') {
    return forwardingLog(([level, message]) => {
      if (LOG_LEVELS.indexOf(level) >= LOG_LEVELS.indexOf(logLevel)) writeText(level, message);
    });
  }
  // Loaded only here, as it would add a tenth to the time of a small run.
  const create: typeof pino = createRequire(import.meta.url)('pino');
  const formatters = { level: (level: string) => ({ level }) };
  return create(
    { level: logLevel, base: undefined, timestamp: create.stdTimeFunctions.isoTime, formatters },
    process.stderr,
  );
}
