import { messageOf, usageError } from '../../base/errors.js';
import { readSetting } from '../../base/secrets.js';
import { JsonText } from '../formats/json-text.js';
import type { InputConfig } from '../settings.js';
import { AvroDecoder } from './avro.js';
import { parseAvroSchema } from './avro-schema.js';
import type { SchemaDecoder } from './plan.js';
import type { RegisteredSchema } from './registry-client.js';

/** The format of `input.schema`. */
export const schemaFormatOf = ({ format, schema = '' }: InputConfig): 'avro' | 'protobuf' =>
  format === 'protobuf' || /\.proto$/i.test(schema) ? 'protobuf' : 'avro';

/** Compiles a decoder from the file that `input.schema` names. */
export async function compileFile(
  path: string,
  format: 'avro' | 'protobuf',
  input: InputConfig,
): Promise<SchemaDecoder> {
  const text = readSetting(path, 'input.schema');
  try {
    if (format === 'avro') return new AvroDecoder(parseAvroSchema(text), input.limits.depth);
    return (await import('./protobuf.js')).protobufFileDecoder(path, text, input.message, input.limits.depth);
  } catch (error) {
    throw usageError(`input.schema: ${path} is not a usable ${format} schema: ${messageOf(error)}.`, error);
  }
}

/** Compiles registered schemas into decoders for the bytes that follow a record's schema id. */
export class SchemaCompiler {
  private readonly readerSchema: string | undefined;

  constructor(private readonly input: InputConfig) {
    const { schema } = input;
    const isAvro = schema && schemaFormatOf(input) === 'avro';
    this.readerSchema = isAvro ? readSetting(schema, 'input.schema') : undefined;
  }

  async compile({ type, text, references }: RegisteredSchema): Promise<SchemaDecoder> {
    const { depth } = this.input.limits;
    if (type === 'JSON') return { decode: (record) => new JsonText(record.toString()) };
    if (type === 'PROTOBUF') return (await import('./protobuf.js')).protobufRegistryDecoder(text, references, depth);
    if (type !== 'AVRO') throw new Error(`its type ${type} is not Avro, Protobuf or JSON Schema`);
    const reader = this.readerSchema === undefined ? undefined : parseAvroSchema(this.readerSchema);
    return new AvroDecoder(parseAvroSchema(text, references), depth, reader);
  }
}
