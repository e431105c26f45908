import { distance } from 'fastest-levenshtein';
import { quote } from './errors.js';

/** Returns the choice that a name is probably a misspelling of, if there is one. */
export function nearestTo(name: string, choices: readonly string[]): string | undefined {
  const gap = (choice: string): number => distance(name.toLowerCase(), choice.toLowerCase());
  const [nearest] = [...choices].sort((a, b) => gap(a) - gap(b));
  return nearest !== undefined && gap(nearest) <= Math.max(1, name.length / 3) ? nearest : undefined;
}

/** Returns a sentence that suggests the nearest choice, or else lists the choices. */
export function suggest(name: string, choices: readonly string[]): string {
  const nearest = nearestTo(name, choices);
  if (nearest !== undefined) return `Did you mean ${quote(nearest)}?`;
  const listed = choices.slice(0, 30).map(quote).join(', ');
  return choices.length > 30 ? `Choose from ${listed}, ...` : `Choose from ${listed}.`;
}

/** Writes choices as in "a, b or c". */
export function listWithOr(choices: string[]): string {
  return choices.length > 1 ? `${choices.slice(0, -1).join(', ')} or ${choices.at(-1)}` : choices.join('');
}
