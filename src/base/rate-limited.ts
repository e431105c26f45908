const BURST_LINES = 10;
const LINE_EVERY_MS = 10_000;

/**
 * Limits the rate of a log line that remote callers can trigger. It allows a burst, and then one line per `everyMs`.
 * Each line says how many were dropped before it.
 */
export function rateLimited(write: (line: string) => void, everyMs = LINE_EVERY_MS): (line: string) => void {
  let allowance = BURST_LINES;
  let refilledAt = performance.now();
  let dropped = 0;
  return (line) => {
    const now = performance.now();
    allowance = Math.min(BURST_LINES, allowance + (now - refilledAt) / everyMs);
    refilledAt = now;
    if (allowance < 1) {
      dropped++;
      return;
    }
    allowance--;
    write(dropped > 0 ? `${line} (and ${dropped} more since the last such line)` : line);
    dropped = 0;
  };
}
