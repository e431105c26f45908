// Lists the values that the host wants to see although the kernel has encoded them. features/reported-values.ts reads
// the list.
import { Cell, cellsEnd } from './cells';
import { cells, reports } from './memory';
import { parseNumber } from './numerals';
import { REPORTS_VALUES } from './protocol';

@unmanaged
class Report {
  /** It is NaN if the text is no number, or is one that only the host can parse. */
  number: f64;
  owner: u32;
  start: usize;
  end: usize;
  padding: u32;
}

/** Takes the arguments and the result of a call of `encodeCells`, and returns the number of reports on its cells. */
export function reportValues(first: usize, stopped: isize): usize {
  const end = stopped < 0 ? cellsEnd : cells + stopped * offsetof<Cell>();
  let count: usize = 0;
  for (let at = cells + first * offsetof<Cell>(); at < end; at += offsetof<Cell>()) {
    const cell = changetype<Cell>(at);
    if (!(cell.node.flags & REPORTS_VALUES)) continue;
    const report = changetype<Report>(reports + count * offsetof<Report>());
    report.owner = cell.node.owner;
    report.start = cell.start;
    report.end = cell.start + cell.length;
    report.number = cell.length > 0 ? parseNumber(report.start, report.end) : NaN;
    count++;
  }
  return count;
}
