import type { Rule } from '../../base/settings/rules.js';
import { addsOrJoins } from '../../records/expressions/check.js';
import { foldName } from '../../records/features/column-names.js';
import type { InputConfig } from '../../records/settings.js';

/** The join infers no kinds, so `user + item` would add two numeric ids, and different pairs would share a key. */
export function ambiguousKeyRule(section: string, { derive = [] }: Pick<InputConfig, 'derive'>, key: string): Rule {
  const [name, expression] = derive.find(([derived]) => foldName(derived) === foldName(key)) ?? [];
  return [
    expression !== undefined && addsOrJoins(expression),
    `${section}.derive.${name}: + would add the parts of this key if they are numbers; put text between them, as in a + ":" + b`,
  ];
}
