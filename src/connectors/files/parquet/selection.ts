import { quote } from '../../../base/errors.js';
import { declaredRole } from '../../../records/features/columns.js';
import type { Declarations } from '../../../records/spec.js';
import type { UseOf } from './column-uses.js';
import type { Field } from './fields.js';
import { Unsupported } from './problems.js';
import { holdsJson } from './value-types.js';

/** The names that pandas and Dask give to an index that has none. It numbers the rows, and is no part of them. */
const UNNAMED_INDEX = /^__(index_level_\d+|null_dask_index)__$/;

/** Returns the fields to read, without the columns that are not needed and the structs that are then empty. */
export function selectFields(fields: Field[], useOf: UseOf, declared: Declarations): Field[] {
  /** `name` is the field's dotted name in the JSON record. */
  function select(field: Field, name: string): Field[] {
    if (field.kind === 'column') {
      const use = useOf(name);
      const isNeeded = use !== 'none' || (holdsJson(field.element) && useOf(`${name}.*`) !== 'none');
      return isNeeded ? [{ ...field, kindOfFeatures: use === 'none' || use === 'exact' ? undefined : use }] : [];
    }
    if (field.kind === 'variant') {
      if (declaredRole(declared, name) === 'ignored') return [];
      throw new Unsupported(
        `has the column ${quote(name)} of the type VARIANT, which cannot be read`,
        'Export it as JSON, or list it in input.ignore',
      );
    }
    if (field.kind === 'map') {
      const [key, value] = field.children;
      const selected = select(value, `${name}.*`);
      return selected.length > 0 ? [{ ...field, children: [key, ...selected] }] : [];
    }
    const nameOf = (child: Field): string => (field.kind === 'list' ? name : `${name}.${child.name}`);
    const children = field.children.flatMap((child) => select(child, nameOf(child)));
    return children.length > 0 ? [{ ...field, children }] : [];
  }

  const isUnnamedIndex = ({ name }: Field): boolean =>
    UNNAMED_INDEX.test(name) && (declaredRole(declared, name) ?? 'ignored') === 'ignored';
  return fields.filter((field) => !isUnnamedIndex(field)).flatMap((field) => select(field, field.name));
}
