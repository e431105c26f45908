import type { SchemaElement, SchemaTree } from 'hyparquet';
import type { ColumnKind } from '../../../records/spec.js';

/* Reads a Parquet schema as the shape of a JSON record. */

interface Levels {
  /** The definition level from which the field is not null. */
  definition: number;
  /** The number of lists and maps that hold the field. A list or a map counts itself. */
  repetition: number;
}

/** A field that is stored: a leaf of the schema. */
export interface ColumnField extends Levels {
  kind: 'column';
  name: string;
  element: SchemaElement;
  /** The column's place in each row group. */
  index: number;
  /** Set if nothing but features of this kind is made of the column. */
  kindOfFeatures?: ColumnKind;
}

/** The children are a struct's members, a list's item, or a map's key and value. */
export interface GroupField extends Levels {
  kind: 'struct' | 'list' | 'map' | 'variant';
  name: string;
  children: Field[];
}

export type Field = ColumnField | GroupField;

const isRepeated = ({ element }: SchemaTree): boolean => element.repetition_type === 'REPEATED';
const annotationOf = ({ element }: SchemaTree): string | undefined =>
  element.logical_type?.type ?? element.converted_type;
const insideRepeated = ({ definition, repetition }: Levels): Levels => ({
  definition: definition + 1,
  repetition: repetition + 1,
});

/** Whether a list has an older layout, in which the repeated node is the item itself and does not wrap it. */
function isItemItself(repeated: SchemaTree, listName: string): boolean {
  const { children, element } = repeated;
  return children.length !== 1 || isRepeated(children[0]) || ['array', `${listName}_tuple`].includes(element.name);
}

class SchemaReader {
  columnCount = 0;

  fieldOf(node: SchemaTree, outer: Levels): Field {
    const { name, repetition_type: repetitionType } = node.element;
    if (repetitionType === 'REQUIRED') return this.contentOf(node, outer);
    if (repetitionType === 'OPTIONAL') return this.contentOf(node, { ...outer, definition: outer.definition + 1 });
    if (repetitionType !== 'REPEATED') throw new Error('its schema is incomplete');
    const inner = insideRepeated(outer);
    const children = [this.contentOf(node, inner)];
    return { kind: 'list', name, definition: outer.definition, repetition: inner.repetition, children };
  }

  private contentOf(node: SchemaTree, levels: Levels): Field {
    const { element, children } = node;
    const { name } = element;
    if (children.length === 0 && element.type)
      return { kind: 'column', name, element, index: this.columnCount++, ...levels };
    const annotation = annotationOf(node);
    const isCollection = annotation === 'LIST' || annotation === 'MAP' || annotation === 'MAP_KEY_VALUE';
    if (isCollection && children.length === 1 && isRepeated(children[0])) return this.collectionOf(node, levels);
    const members = children.map((child) => this.fieldOf(child, levels));
    return { kind: annotation === 'VARIANT' ? 'variant' : 'struct', name, children: members, ...levels };
  }

  private collectionOf(node: SchemaTree, levels: Levels): GroupField {
    const { name } = node.element;
    const [repeated] = node.children;
    const inner = insideRepeated(levels);
    const shared = { name, definition: levels.definition, repetition: inner.repetition };
    if (annotationOf(node) === 'LIST' && isItemItself(repeated, name))
      return { kind: 'list', children: [this.contentOf(repeated, inner)], ...shared };
    const children = repeated.children.map((child) => this.fieldOf(child, inner));
    // This is also the layout of a map that has only keys.
    if (children.length === 1) return { kind: 'list', children, ...shared };
    if (children.length === 2 && children[0].kind === 'column') return { kind: 'map', children, ...shared };
    // JSON has no keys that are objects or lists, so such a map is a list of its entries.
    return { kind: 'list', children: [{ kind: 'struct', name, children, ...inner }], ...shared };
  }
}

/** Returns the top-level fields, and the number of columns under them. */
export function fieldsOf(schema: SchemaTree): { fields: Field[]; columnCount: number } {
  const reader = new SchemaReader();
  const fields = schema.children.map((child) => reader.fieldOf(child, { definition: 0, repetition: 0 }));
  return { fields, columnCount: reader.columnCount };
}

/** Returns the columns under some fields, in the order of the schema. */
export function columnsOf(fields: Field[]): ColumnField[] {
  return fields.flatMap((field) => (field.kind === 'column' ? field : columnsOf(field.children)));
}
