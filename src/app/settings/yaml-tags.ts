import type * as Yaml from 'yaml';
import { usageError } from '../../base/errors.js';

/** The keys whose values are expressions, or mappings of them. */
const EXPRESSION_KEYS: unknown[] = ['filter', 'derive', 'where'];

/** YAML takes a leading `!` for a tag, and would silently read `!bot && n > 5` as `n > 5`. */
export function refuseTaggedExpressions(yaml: typeof Yaml, text: string, path: string): void {
  yaml.visit(yaml.parseDocument(text), {
    Scalar(_, { tag }, ancestors) {
      const keys = ancestors.filter(yaml.isPair).map(({ key }) => (yaml.isScalar(key) ? key.value : undefined));
      if (tag?.startsWith('!') && keys.some((key) => EXPRESSION_KEYS.includes(key)))
        throw usageError(
          `${path}: ${keys.join('.')} starts with "!", which YAML reads as a tag. Put it in single quotes.`,
        );
    },
  });
}
