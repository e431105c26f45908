/*
 * Parses Avro schemas as leniently as Confluent's deserializers do. Any schema that records were written with must be
 * readable, so the parser checks only what affects their bytes. It does not check names, symbols, defaults or sort
 * orders.
 */

const PRIMITIVES = ['null', 'boolean', 'int', 'long', 'float', 'double', 'bytes', 'string'] as const;
export type Primitive = (typeof PRIMITIVES)[number];

interface Annotated {
  logicalType?: string;
  scale?: number;
}

interface Named {
  /** The full name, including the namespace. */
  name: string;
  aliases: string[];
}

export interface AvroField {
  name: string;
  aliases: string[];
  type: AvroType;
  default: unknown;
}

export type ScalarType = Annotated & ({ kind: Primitive } | (Named & { kind: 'fixed'; size: number }));
export type RecordType = Named & { kind: 'record'; fields: AvroField[] };
export type EnumType = Named & { kind: 'enum'; symbols: string[]; default: unknown };
export type AvroType =
  | ScalarType
  | RecordType
  | EnumType
  | { kind: 'array' | 'map'; items: AvroType }
  | { kind: 'union'; branches: AvroType[] };

type Json = Record<string, unknown>;

const isPrimitive = (name: unknown): name is Primitive => PRIMITIVES.includes(name as Primitive);
const stringsIn = (list: unknown): string[] => (Array.isArray(list) ? list.map(String) : []);
const qualify = (name: string, namespace: string): string =>
  name.includes('.') || namespace === '' ? name.replace(/^\./, '') : `${namespace}.${name}`;

/** Java's parser allows comments, so schema files have them. */
function parseJson(text: string): unknown {
  const stringOrComment = /("(?:[^"\\]|\\.)*")|\/\/.*|\/\*[\s\S]*?\*\//g;
  return JSON.parse(text.replace(stringOrComment, (_, string = ' ') => string).trim());
}

class SchemaParser {
  private readonly named = new Map<string, AvroType>();
  /** The fields of records get their types last, so that a name may be used before its definition. */
  private readonly unresolved: (() => void)[] = [];

  parse(texts: string[]): AvroType {
    const types = texts.map((text) => this.declare(parseJson(text), ''));
    for (const resolve of this.unresolved) resolve();
    return types[types.length - 1]();
  }

  /** Registers the names that a schema defines. Call the returned function only after all schemas have been declared. */
  private declare(schema: unknown, namespace: string): () => AvroType {
    if (typeof schema === 'string') return () => this.find(schema, namespace);
    if (Array.isArray(schema)) {
      const branches = schema.map((branch) => this.declare(branch, namespace));
      return () => ({ kind: 'union', branches: branches.map((branch) => branch()) });
    }
    if (typeof schema !== 'object' || schema === null) throw new Error(`${JSON.stringify(schema)} is not a type`);
    const json = schema as Json;
    const { type } = json;
    if (isPrimitive(type)) return () => ({ kind: type, ...annotationOf(json) });
    if (type === 'array' || type === 'map') {
      const items = this.declare(type === 'array' ? json.items : json.values, namespace);
      return () => ({ kind: type, items: items() });
    }
    if (type === 'record' || type === 'error' || type === 'enum' || type === 'fixed') {
      const defined = this.define(json, namespace);
      this.named.set(defined.name, defined);
      return () => defined;
    }
    return this.declare(type, namespace);
  }

  private define(json: Json, outerNamespace: string): AvroType & Named {
    const namespace = typeof json.namespace === 'string' ? json.namespace : outerNamespace;
    const name = qualify(String(json.name ?? ''), namespace);
    const aliases = stringsIn(json.aliases);
    if (json.type === 'enum')
      return { kind: 'enum', name, aliases, symbols: stringsIn(json.symbols), default: json.default };
    if (json.type === 'fixed') {
      const size = Number(json.size);
      if (!Number.isInteger(size) || size < 0) throw new Error(`the fixed type ${name} has no size`);
      return { kind: 'fixed', name, aliases, size, ...annotationOf(json) };
    }
    if (!Array.isArray(json.fields)) throw new Error(`the record ${name} has no list of fields`);
    const record: RecordType = { kind: 'record', name, aliases, fields: [] };
    const ownNamespace = name.slice(0, Math.max(0, name.lastIndexOf('.')));
    const types = json.fields.map((field: Json) => {
      if (typeof field?.name !== 'string') throw new Error(`a field of the record ${name} has no name`);
      return this.declare(field.type, ownNamespace);
    });
    this.unresolved.push(() => {
      record.fields = (json.fields as Json[]).map((field, index) => ({
        name: field.name as string,
        aliases: stringsIn(field.aliases),
        type: types[index](),
        default: field.default,
      }));
    });
    return record;
  }

  private find(name: string, namespace: string): AvroType {
    if (isPrimitive(name)) return { kind: name };
    const type = this.named.get(qualify(name, namespace)) ?? this.named.get(name);
    if (!type) throw new Error(`the type ${name} is not defined`);
    return type;
  }
}

function annotationOf({ logicalType, scale }: Json): Annotated {
  if (typeof logicalType !== 'string') return {};
  return { logicalType, scale: Number.isInteger(Number(scale)) ? Number(scale) : 0 };
}

/** `references` define the types that the schema only names. */
export function parseAvroSchema(text: string, references: string[] = []): AvroType {
  return new SchemaParser().parse([...references, text]);
}
