import { distance } from 'fastest-levenshtein';
import { quote } from './errors.js';

/** The choice that a name is probably a misspelling of. */
export function nearestTo(name: string, choices: readonly string[]): string | undefined {
  const gap = (choice: string): number => distance(name.toLowerCase(), choice.toLowerCase());
  const [nearest] = [...choices].sort((a, b) => gap(a) - gap(b));
  return nearest !== undefined && gap(nearest) <= Math.max(1, name.length / 3) ? nearest : undefined;
}

/** A sentence that points from a wrong name to the right one, or else lists the choices. */
export function suggest(name: string, choices: readonly string[]): string {
  const nearest = nearestTo(name, choices);
  if (nearest !== undefined) return `Did you mean ${quote(nearest)}?`;
  return `Choose from ${choices.slice(0, 30).map(quote).join(', ')}${choices.length > 30 ? ', ...' : '.'}`;
}

/** Writes choices as in "a, b or c". */
export function listWithOr(choices: string[]): string {
  return choices.length > 1 ? `${choices.slice(0, -1).join(', ')} or ${choices.at(-1)}` : choices.join('');
}
