import { quote } from '../../base/errors.js';
import type { Log } from '../../base/log.js';

const MAX_KEPT = 100;
const MAX_LOGGED = 20;

/** Records columns that were missing from the model's first records, and logs each one once. */
export function noteNewColumns(names: string[], known: Set<string>, log: Log): void {
  for (const name of names) {
    if (known.has(name) || known.size >= MAX_KEPT) continue;
    known.add(name);
    if (known.size <= MAX_LOGGED) log.info(`New column ${quote(name)}: it was not in the model’s first records`);
  }
}
