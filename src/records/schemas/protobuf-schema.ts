import { existsSync, readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import protobuf from 'protobufjs';
import { messageOf } from '../../base/errors.js';
import { BUILTINS } from './protobuf-builtins.js';
import { simplifyProto } from './protobuf-text.js';

/** A .proto file with all that it imports. */
export interface ProtobufSchema {
  root: protobuf.Root;
  /** The file's own top-level messages, in their order. */
  messages: protobuf.Type[];
}

export const messagesIn = (scope: protobuf.NamespaceBase): protobuf.Type[] =>
  scope.nestedArray.filter((item) => item instanceof protobuf.Type);

const parse = (text: string, root = new protobuf.Root()): protobuf.IParserResult =>
  protobuf.parse(simplifyProto(text), root, { keepCase: true });

/** Follows a dotted name down from one scope, and looks nowhere else. */
function findIn(scope: protobuf.NamespaceBase, name: string): protobuf.ReflectionObject | null {
  let found: protobuf.ReflectionObject | null = scope;
  for (const part of name.split('.')) found = (found as protobuf.Namespace | null)?.get?.(part) ?? null;
  return found;
}

/**
 * Gives each field's type its full name, searching from the innermost scope outwards as protoc does. protobufjs also
 * searches the other messages of each scope, and so may choose another type of the same name.
 */
function qualifyTypes(scope: protobuf.NamespaceBase): void {
  for (const field of scope instanceof protobuf.Type ? scope.fieldsArray : []) {
    if (field.type.startsWith('.') || field.type in protobuf.types.basic) continue;
    for (let outer: protobuf.NamespaceBase | null = scope; outer; outer = outer.parent) {
      const found = findIn(outer, field.type);
      if (!(found instanceof protobuf.Type || found instanceof protobuf.Enum)) continue;
      field.type = found.fullName;
      break;
    }
  }
  for (const nested of scope.nestedArray) if (nested instanceof protobuf.Namespace) qualifyTypes(nested);
  for (const nested of messagesIn(scope)) qualifyTypes(nested);
}

/** `imports` holds the text of each imported file. Google's and Confluent's well-known files are built in. */
export function parseProtobufSchema(text: string, imports: string[]): ProtobufSchema {
  const root = new protobuf.Root();
  for (const imported of imports) parse(imported, root);
  const own = parse(text);
  parse(text, root);
  for (const builtin of BUILTINS) if (!findIn(root, builtin.firstType)) parse(builtin.text, root);
  qualifyTypes(root);
  root.resolveAll();
  const scope = own.package ? (findIn(own.root, own.package) as protobuf.Namespace) : own.root;
  return { root, messages: messagesIn(scope).map(({ fullName }) => root.lookupType(fullName)) };
}

/** Import paths are relative to the root of a tree of .proto files, which is the file's folder or an ancestor. */
function findImport(origin: string, target: string): string | undefined {
  for (let folder = dirname(origin); folder !== dirname(folder); folder = dirname(folder))
    if (existsSync(resolve(folder, target))) return resolve(folder, target);
  return undefined;
}

/**
 * Reads a schema and its imports. A missing import is an error only if a field needs it, since many only define
 * options.
 */
export function readProtobufSchema(path: string, text: string): ProtobufSchema {
  const seen = new Set([resolve(path)]);
  const imports: string[] = [];
  const missing = new Set<string>();
  const gather = (origin: string, source: string): void => {
    const { imports: strong = [], weakImports = [] } = parse(source);
    for (const target of [...strong, ...weakImports]) {
      const found = findImport(origin, target);
      if (!found && !/^(google\/(protobuf|type)|confluent)\//.test(target)) missing.add(target);
      if (!found || seen.has(found)) continue;
      seen.add(found);
      const imported = readFileSync(found, 'utf8');
      gather(found, imported);
      imports.push(imported);
    }
  };
  gather(resolve(path), text);
  try {
    return parseProtobufSchema(text, imports);
  } catch (error) {
    if (missing.size === 0) throw error;
    throw new Error(`${messageOf(error)}; these imports are not in its folder or above it: ${[...missing].join(', ')}`);
  }
}
