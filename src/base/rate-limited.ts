const LINES_AT_ONCE = 10;
const LINE_EVERY_MS = 10_000;

/**
 * For log lines that a caller can provoke at will. It passes a burst, and then one line now and then. A line says how many
 * were left out before it.
 */
export function rateLimited(write: (line: string) => void, everyMs = LINE_EVERY_MS): (line: string) => void {
  let allowance = LINES_AT_ONCE;
  let refilledAt = performance.now();
  let leftOut = 0;
  return (line) => {
    const now = performance.now();
    allowance = Math.min(LINES_AT_ONCE, allowance + (now - refilledAt) / everyMs);
    refilledAt = now;
    if (allowance < 1) {
      leftOut++;
      return;
    }
    allowance--;
    write(leftOut > 0 ? `${line} (and ${leftOut} more since the last such line)` : line);
    leftOut = 0;
  };
}
