import { pathToFileURL } from 'node:url';
import { messageOf, stackLocationOf, usageError } from '../base/errors.js';
import type { Log } from '../base/log.js';
import { toJsonText } from './formats/json-text.js';
import type { Decoders, Records } from './parser.js';
import { malformed, Rejection } from './rejection.js';
import { compileFile, schemaFormatOf } from './schemas/compile.js';
import { type FindSchemas, SchemaLookup } from './schemas/lookup.js';
import type { FindPlan, SchemaDecoder } from './schemas/plan.js';
import { sharedPlannedReader } from './schemas/planned-reader.js';
import { RegistryDecoder } from './schemas/registry-decoder.js';
import type { InputConfig } from './settings.js';
import type { Layout, ModelSpec } from './spec.js';

export interface LoadedDecoders extends Decoders {
  /** Set if a decoder reads the records, in which case no text format is detected. */
  format: Layout['format'] | undefined;
  /** Returns the layout of prepared records, including the formats of their registered schemas. */
  layoutOf(records: Records): Layout;
  /** Interrupts the current waits for the registry. */
  cancel(): void;
  /** Interrupts the current waits for the registry and prevents later ones. It is called when the run stops. */
  stop(): void;
}

/** Supplies registered schemas. A worker thread asks the main thread, which is also where its waits are interrupted. */
export interface SchemaProvider {
  find: FindSchemas;
  cancel?(): void;
  stop?(): void;
}

interface InputModule {
  decode?(record: Buffer): unknown;
  filter?(record: object): unknown;
}

async function loadModule(path: string): Promise<InputModule> {
  let loaded: InputModule & { default?: InputModule };
  try {
    loaded = await import(pathToFileURL(path).href);
  } catch (error) {
    throw usageError(`input.module: ${path} does not load: ${messageOf(error)}. It must be JavaScript.`, error);
  }
  const guarded = <Argument>(name: keyof InputModule): ((argument: Argument) => unknown) | undefined => {
    const call = (loaded[name] ?? loaded.default?.[name]) as ((argument: Argument) => unknown) | undefined;
    if (typeof call !== 'function') return undefined;
    if (call.constructor.name === 'AsyncFunction')
      throw usageError(`input.module: ${name} in ${path} is async. Make it a plain function.`);
    return (argument) => {
      try {
        return call(argument);
      } catch (error) {
        throw malformed(`${name} in input.module threw${stackLocationOf(error)}: ${messageOf(error).slice(0, 300)}`);
      }
    };
  };
  const module = { decode: guarded<Buffer>('decode'), filter: guarded<object>('filter') };
  if (!module.decode && !module.filter)
    throw usageError(`input.module: ${path} exports neither decode nor filter. Export one as a function.`);
  return module;
}

/** Turns records into JSON text: in the kernel if they have a plan, and otherwise with the decoder itself. */
export function decodingWith(decoder: SchemaDecoder, maxDepth: number): Pick<Decoders, 'decode' | 'findPlan'> {
  const findPlan: FindPlan = (bytes, start, end, spec) => {
    try {
      return decoder.findPlan?.(bytes, start, end, spec);
    } catch {
      // `decode` meets the same fault, and reports it.
      return undefined;
    }
  };
  const toText = (record: Buffer, spec?: ModelSpec): string | undefined => {
    const plan = findPlan(record, 0, record.length, spec);
    const text = plan && sharedPlannedReader().textOf(plan, record);
    if (text !== undefined) return text;
    try {
      const decoded = decoder.decode(record, spec);
      return decoded === null || decoded === undefined ? undefined : toJsonText(decoded, maxDepth);
    } catch (error) {
      if (error instanceof Rejection) throw error;
      const cause = messageOf(error).slice(0, 200);
      throw malformed(`the record does not fit its schema: ${cause}; check the producer's schema`);
    }
  };
  return { decode: toText, findPlan: decoder.findPlan && findPlan };
}

/** Sets up the decoding that the settings ask for. Each thread that reads records does this for itself. */
export async function loadDecoders(
  input: InputConfig,
  log: Log,
  schemas: SchemaProvider = new SchemaLookup(input, log),
): Promise<LoadedDecoders> {
  const module = input.module ? await loadModule(input.module) : {};
  const registry = input.registry && new RegistryDecoder(input, schemas.find);
  const schemaFormat = schemaFormatOf(input);
  let decoder: SchemaDecoder | undefined;
  if (module.decode) {
    if (registry || input.schema)
      throw usageError('input.module exports decode, so input.schema and input.registry would be unused. Drop one.');
    decoder = { decode: module.decode };
  } else decoder = registry;
  if (input.schema) {
    // The file is compiled even with a registry. Otherwise a broken reader schema would show as bad records.
    const fromSchema = await compileFile(input.schema, schemaFormat, input);
    decoder ??= fromSchema;
  }
  const format = decoder && (module.decode ? 'module' : schemaFormat);
  return {
    format,
    ...(decoder && decodingWith(decoder, input.limits.depth)),
    filter: module.filter,
    prepare: registry?.prepare.bind(registry),
    layoutOf: (records) =>
      registry && !records.layout.isDecoded
        ? { ...records.layout, registered: registry.formatsOf(records) }
        : records.layout,
    cancel: () => schemas.cancel?.(),
    stop: () => schemas.stop?.(),
  };
}

/** Loads decoders for prediction requests. These never wait for a schema, so a caller cannot stall the process. */
export async function loadRequestDecoders(input: InputConfig, log: Log): Promise<LoadedDecoders> {
  return loadDecoders(input, log, { find: new SchemaLookup(input, log).findNow });
}
