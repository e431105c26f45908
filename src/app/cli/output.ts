import { printable } from '../../base/printable.js';
import { printLines } from '../../base/process.js';

/** Prints lines that may quote records, with control characters escaped. */
export const printReport = (...lines: (string | string[])[]): Promise<void> => printLines(lines.flat().map(printable));

export const indented = (lines: string[]): string[] => lines.map((line) => `  ${line}`);
