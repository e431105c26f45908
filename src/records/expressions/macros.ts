import type { Compiled } from './compiled.js';
import { spend } from './evaluation.js';
import { asBoolean, asList, spendOnItem, type Value } from './value.js';

/* CEL's macros, which evaluate an expression for each item of a list. */

/** The item that a macro is visiting. */
export interface Variable {
  value: Value;
}

/** Sets the macro's variable to an item, and evaluates one of the macro's expressions. */
type Visit = (item: Value) => Value;

const holds = (value: Value): boolean => value !== null && asBoolean(value);

/** An item whose condition is missing does not satisfy it. `map` may have a condition before its expression. */
const MACROS: Record<string, (list: Value[], first: Visit, second?: Visit) => Value> = {
  exists: (list, test) => list.some((item) => holds(test(item))),
  all: (list, test) => list.every((item) => holds(test(item))),
  exists_one: (list, test) => list.filter((item) => holds(test(item))).length === 1,
  filter: (list, test) => list.filter((item) => holds(test(item))),
  map: (list, first, second) =>
    (second ? list.filter((item) => holds(first(item))) : list).map((item) => spendOnItem((second ?? first)(item))),
};

export const isMacro = (name: string): boolean => Object.hasOwn(MACROS, name);

/** `steps` is the number of nodes in the bodies, which each visit costs. */
export function compileMacro(
  name: string,
  list: Compiled,
  variable: Variable,
  bodies: Compiled[],
  steps: number,
): Compiled {
  const [first, second] = bodies.map(({ run }): Visit => {
    return (item) => {
      spend(steps);
      variable.value = item;
      return run();
    };
  });
  const macro = MACROS[name];
  const run = (): Value => {
    const items = list.run();
    return items === null ? null : macro(asList(items), first, second);
  };
  return { run, type: name === 'filter' || name === 'map' ? 'list' : 'boolean' };
}
