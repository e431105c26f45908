import { crc32 } from 'node:zlib';
import type { Records } from '../parser.js';
import { malformed } from '../rejection.js';
import type { InputConfig } from '../settings.js';
import type { ModelSpec } from '../spec.js';
import { SchemaCompiler } from './compile.js';
import type { FindSchemas } from './lookup.js';
import type { Plan, SchemaDecoder } from './plan.js';
import { MANY_RECORDS, MAX_SCHEMAS, type SchemaRequest } from './schema-store.js';
import { prefixLength, type SchemaKey, schemaKeyAt } from './wire-format.js';

const FORMAT_NAMES: Record<string, string> = { AVRO: 'avro', PROTOBUF: 'protobuf', JSON: 'json' };

const bufferOf = ({ bytes }: Records): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/** Decodes records in Confluent's wire format, each with the schema that it names. Each thread has its own decoder. */
export class RegistryDecoder implements SchemaDecoder {
  private readonly compiler: SchemaCompiler;
  private readonly known = new Map<SchemaKey, { decoder: SchemaDecoder; type: string }>();
  /** The reasons why schemas were rejected. Each batch requests them again, so a schema is used as soon as it appears. */
  private readonly rejections = new Map<SchemaKey, string>();

  constructor(
    input: InputConfig,
    private readonly find: FindSchemas,
  ) {
    this.compiler = new SchemaCompiler(input);
  }

  async prepare(records: Records): Promise<void> {
    if (this.known.size > MAX_SCHEMAS) this.known.clear();
    const requests = this.requestsFor(records);
    if (requests.length === 0) return;
    const results = await this.find(requests);
    if (this.rejections.size > MAX_SCHEMAS) this.rejections.clear();
    for (const [index, result] of results.entries()) {
      const { key } = requests[index];
      if ('rejection' in result) this.rejections.set(key, result.rejection);
      else this.known.set(key, { decoder: await this.compiler.compile(result.schema), type: result.schema.type });
    }
  }

  private requestsFor(records: Records): SchemaRequest[] {
    const { count, starts, ends } = records;
    const bytes = bufferOf(records);
    const requests = new Map<SchemaKey, number[]>();
    for (let record = 0; record < count; record++) {
      const key = schemaKeyAt(bytes, starts[record], ends[record]);
      if (key === undefined || this.known.has(key)) continue;
      const fingerprints = requests.get(key) ?? [];
      requests.set(key, fingerprints);
      if (fingerprints.length === MANY_RECORDS) continue;
      let fingerprint = crc32(bytes.subarray(starts[record], ends[record]));
      // Identical records in one batch must still count separately.
      while (fingerprints.includes(fingerprint)) fingerprint++;
      fingerprints.push(fingerprint);
    }
    return [...requests].map(([key, fingerprints]) => ({ key, fingerprints }));
  }

  /** Returns the formats of the schemas that these records name. Call `prepare` first. */
  formatsOf(records: Records): string[] {
    const bytes = bufferOf(records);
    const formats = new Set<string>();
    for (let record = 0; record < records.count; record++) {
      const key = schemaKeyAt(bytes, records.starts[record], records.ends[record]);
      const schema = key === undefined ? undefined : this.known.get(key);
      if (schema) formats.add(FORMAT_NAMES[schema.type]);
    }
    return [...formats].sort();
  }

  decode(record: Buffer, spec?: ModelSpec): unknown {
    const key = schemaKeyAt(record, 0, record.length);
    if (key === undefined)
      throw malformed(
        'the record does not start with a zero byte and a schema id, and has none in a header; without a registry, use input.schema alone',
      );
    const schema = this.known.get(key);
    if (!schema) throw malformed(this.rejections.get(key) ?? `the registry does not know schema ${key}`);
    return schema.decoder.decode(record.subarray(prefixLength(key)), spec);
  }

  findPlan(bytes: Buffer, start: number, end: number, spec?: ModelSpec): Plan | undefined {
    const key = schemaKeyAt(bytes, start, end);
    if (key === undefined) return undefined;
    const idBytes = prefixLength(key);
    const plan = this.known.get(key)?.decoder.findPlan?.(bytes, start + idBytes, end, spec);
    return plan && { root: plan.root, prefixBytes: idBytes + plan.prefixBytes, maxDepth: plan.maxDepth };
  }
}
