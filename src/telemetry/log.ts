import pino from 'pino';
import type { Log } from '../log.js';

export const LOG_LEVELS = ['info', 'warn', 'error', 'silent'] as const;
export const LOG_FORMATS = ['text', 'json'] as const;

export interface LogOptions {
  logLevel: (typeof LOG_LEVELS)[number];
  logFormat: (typeof LOG_FORMATS)[number];
}

/** Control characters in a user's text must not start a line or drive the terminal. */
export const printable = (text: string): string =>
  text.replace(/\p{Cc}/gu, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);

function asText(line: string): string {
  const { time, level, msg } = JSON.parse(line);
  // On a terminal, the line takes the place of the progress bar, which then draws itself below.
  return `${process.stderr.isTTY ? '\r\x1b[K' : ''}${time.slice(11, 19)} ${level.toUpperCase().padEnd(5)} ${printable(msg)}\n`;
}

export function createLog({ logLevel, logFormat }: LogOptions): Log {
  const options = {
    level: logLevel,
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level: string) => ({ level }) },
  };
  return pino(options, {
    write: (line: string) => void process.stderr.write(logFormat === 'json' ? line : asText(line)),
  });
}
