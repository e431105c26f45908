import { quote } from '../base/errors.js';
import type { Log } from '../base/log.js';
import type { Scores } from './predictor.js';

/** The maximum number of unknown fields that one answer lists, and that the log names in total. */
export const MAX_UNKNOWN_NAMED = 100;

/** Returns the distinct unknown fields of all the records of an answer. */
export function unknownFieldsOf({ unknownFields }: Pick<Scores<unknown>, 'unknownFields'>): string[] {
  if (unknownFields.size === 0) return [];
  return [...new Set([...unknownFields.values()].flat())].slice(0, MAX_UNKNOWN_NAMED);
}

/** Names each unknown field in the log once. */
export class UnknownFieldLog {
  private readonly named = new Set<string>();

  constructor(private readonly log: Log) {}

  note(scores: Pick<Scores<unknown>, 'unknownFields'>): void {
    if (this.named.size >= MAX_UNKNOWN_NAMED) return;
    const fresh = unknownFieldsOf(scores).filter((name) => !this.named.has(name));
    if (fresh.length === 0) return;
    for (const name of fresh) this.named.add(name);
    this.log.warn(`The model does not know ${fresh.map(quote).join(', ')}, which adds nothing to a score`);
  }
}
