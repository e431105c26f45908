import { quote } from '../base/errors.js';
import type { Log } from '../base/log.js';

const MAX_KEPT = 100;
const MAX_LOGGED = 20;

/** Remembers columns that the model's first records did not have, and tells of each once. */
export function noteNewColumns(names: string[], known: Set<string>, log: Log): void {
  for (const name of names) {
    if (known.has(name) || known.size >= MAX_KEPT) continue;
    known.add(name);
    if (known.size <= MAX_LOGGED)
      log.info(
        `New column ${quote(name)}: each of its values is read as what it looks like, unless input declares its kind`,
      );
  }
}
