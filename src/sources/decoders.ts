import { pathToFileURL } from 'node:url';
import type { InputConfig } from '../config/schema.js';
import { FreshetError, messageOf, placeOf, usageError } from '../errors.js';
import { malformed, Rejection } from '../features/rejection.js';
import type { Layout } from '../features/spec.js';
import { JsonText, toJsonText } from '../formats/json-text.js';
import type { Decoders, Records } from '../formats/parser.js';
import type { Log } from '../log.js';
import { type RegisteredSchema, SchemaRegistry } from './registry.js';
import { readSecret, readSetting } from './secrets.js';

type Decode = (record: Buffer) => unknown;

export interface LoadedDecoders extends Decoders {
  /** Set where records are decoded, and so are not text to detect. */
  format: Layout['format'] | undefined;
  /** Ends any wait for the registry. */
  cancel(): void;
}

/** A zero byte and a schema id. */
const WIRE_PREFIX = 5;
const MAX_SCHEMAS = 10_000;
/** A schema that the registry does not know is asked for again after this long. */
const UNKNOWN_FOR_MS = 60_000;

const schemaIdOf = (record: Buffer): number | undefined =>
  record.length >= WIRE_PREFIX && record[0] === 0 ? record.readUInt32BE(1) : undefined;

async function fromFile(path: string, format: 'avro' | 'protobuf', input: InputConfig): Promise<Decode> {
  const text = readSetting(path, 'input.schema');
  try {
    if (format === 'avro') return new (await import('./avro.js')).AvroDecoder(text, [], input.limits.depth).decode;
    return (await import('./protobuf.js')).protobufFileDecoder(path, text, input.message, input.limits.depth);
  } catch (error) {
    throw usageError(`input.schema: ${path} is not a usable ${format} schema: ${messageOf(error)}.`, error);
  }
}

/** Decodes records in Confluent's wire format, each by the schema that it names. */
class RegistryDecoder {
  private readonly known = new Map<number, { decode: Decode; until: number }>();
  private readonly registry: SchemaRegistry;
  private readonly readerSchema: string | undefined;
  private waiting = new AbortController();

  constructor(
    private readonly input: InputConfig,
    { url, username, password, timeout }: NonNullable<InputConfig['registry']>,
    log: Log,
  ) {
    const secret = password ? readSecret(password, 'input.registry.password') : '';
    const authorization = username && `Basic ${Buffer.from(`${username}:${secret}`).toString('base64')}`;
    this.registry = new SchemaRegistry({ url, authorization, timeout }, log);
    this.readerSchema =
      input.schema && !input.schema.endsWith('.proto') ? readSetting(input.schema, 'input.schema') : undefined;
  }

  cancel(): void {
    this.waiting.abort();
    this.waiting = new AbortController();
  }

  async prepare({ bytes, count, starts, ends }: Records): Promise<void> {
    const { signal } = this.waiting;
    const all = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    const now = Date.now();
    if (this.known.size > MAX_SCHEMAS) this.known.clear();
    for (let record = 0; record < count; record++) {
      const id = schemaIdOf(all.subarray(starts[record], ends[record]));
      if (id === undefined || (this.known.get(id)?.until ?? 0) > now) continue;
      try {
        this.known.set(id, { decode: await this.compile(await this.registry.schema(id, signal)), until: Infinity });
      } catch (error) {
        if (error instanceof FreshetError) throw error;
        const rejection =
          error instanceof Rejection ? error : malformed(`schema ${id} cannot be used: ${messageOf(error)}`);
        const decode = (): never => {
          throw rejection;
        };
        this.known.set(id, { decode, until: Date.now() + UNKNOWN_FOR_MS });
      }
    }
  }

  private async compile({ type, text, references }: RegisteredSchema): Promise<Decode> {
    if (type === 'AVRO')
      return new (await import('./avro.js')).AvroDecoder(text, references, this.input.limits.depth, this.readerSchema)
        .decode;
    if (type === 'PROTOBUF')
      return (await import('./protobuf.js')).protobufRegistryDecoder(text, references, this.input.limits.depth);
    // JSON Schema records are JSON text after the prefix.
    return (record) => new JsonText(record.toString());
  }

  decode(record: Buffer): unknown {
    const id = schemaIdOf(record);
    if (id === undefined)
      throw malformed(
        'the record does not start with a zero byte and a schema id; without a registry, use input.schema alone',
      );
    return (this.known.get(id) as { decode: Decode }).decode(record.subarray(WIRE_PREFIX));
  }
}

interface UserModule {
  decode?(record: Buffer): unknown;
  filter?(record: object): unknown;
}

async function loadModule(path: string): Promise<UserModule> {
  let loaded: UserModule & { default?: UserModule };
  try {
    loaded = await import(pathToFileURL(path).href);
  } catch (error) {
    throw usageError(`input.module: ${path} does not load: ${messageOf(error)}. It must be JavaScript.`, error);
  }
  const guarded = <Argument>(name: keyof UserModule): ((argument: Argument) => unknown) | undefined => {
    const call = (loaded[name] ?? loaded.default?.[name]) as ((argument: Argument) => unknown) | undefined;
    if (typeof call !== 'function') return undefined;
    if (call.constructor.name === 'AsyncFunction')
      throw usageError(`input.module: ${name} in ${path} is async. Make it a plain function.`);
    return (argument) => {
      try {
        return call(argument);
      } catch (error) {
        throw malformed(`${name} in input.module threw${placeOf(error)}: ${messageOf(error).slice(0, 300)}`);
      }
    };
  };
  const module = { decode: guarded<Buffer>('decode'), filter: guarded<object>('filter') };
  if (!module.decode && !module.filter)
    throw usageError(`input.module: ${path} exports neither decode nor filter. Export one as a function.`);
  return module;
}

/** Sets up the decoding that the settings ask for. Each thread that reads records does this for itself. */
export async function loadDecoders(input: InputConfig, log: Log): Promise<LoadedDecoders> {
  const module = input.module ? await loadModule(input.module) : {};
  const registry = input.registry && new RegistryDecoder(input, input.registry, log);
  const schemaFormat = input.format === 'protobuf' || input.schema?.endsWith('.proto') ? 'protobuf' : 'avro';
  let decode: Decode | undefined;
  if (module.decode) {
    if (registry || input.schema)
      throw usageError('input.module exports decode, so input.schema and input.registry would be unused. Drop one.');
    decode = module.decode;
  } else if (registry) decode = (record) => registry.decode(record);
  if (input.schema) {
    // Also beside a registry, where a broken reader schema would otherwise show as every record being bad.
    const fromSchema = await fromFile(input.schema, schemaFormat, input);
    decode ??= fromSchema;
  }
  const format = decode && (module.decode ? 'module' : schemaFormat);
  const toText = (record: Buffer): string | undefined => {
    try {
      const decoded = decode?.(record);
      return decoded === null || decoded === undefined ? undefined : toJsonText(decoded, input.limits.depth);
    } catch (error) {
      throw error instanceof Rejection
        ? error
        : malformed(
            `the record does not fit its schema: ${messageOf(error).slice(0, 200)}; check the producer's schema`,
          );
    }
  };
  return {
    format,
    decode: decode && toText,
    filter: module.filter,
    prepare: registry?.prepare.bind(registry),
    cancel: () => registry?.cancel(),
  };
}
