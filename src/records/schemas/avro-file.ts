import { isUtf8 } from 'node:buffer';
import { crc32, inflateRawSync } from 'node:zlib';
import { decompress } from '../formats/decompress.js';
import { toJsonText } from '../formats/json-text.js';
import type { Limits } from '../settings.js';
import { AvroDecoder } from './avro.js';
import { parseAvroSchema } from './avro-schema.js';
import { AvroCursor } from './avro-values.js';
import { UNSUPPORTED } from './plan.js';
import { JSON_START, sharedPlannedReader } from './planned-reader.js';

const LINE_FEED = 10;
const MAGIC_BYTES = 4;
const SYNC_BYTES = 16;
const CHUNK_LENGTH = 1 << 18;
const KAFKA_SNAPPY = 2;
const KAFKA_ZSTD = 4;
const MAX_VARINT_BYTES = 10;

const CODECS: Record<string, (block: Buffer, limit: number) => Buffer> = {
  null: (block) => block,
  deflate: (block, limit) => inflateRawSync(block, { maxOutputLength: limit }),
  zstandard: (block, limit) => decompress(KAFKA_ZSTD, block, limit),
  snappy: (block, limit) => {
    const decompressed = decompress(KAFKA_SNAPPY, block.subarray(0, -4), limit);
    if (crc32(decompressed) !== block.readUInt32BE(block.length - 4))
      throw new Error('an Avro block fails its checksum');
    return decompressed;
  },
};

/** Reads the parts of an Avro container from a stream. It buffers at most one block. */
class ContainerReader {
  private buffered: Buffer = Buffer.alloc(0);

  constructor(
    private readonly chunks: AsyncIterator<Uint8Array>,
    private readonly limit: number,
  ) {}

  async has(count: number): Promise<boolean> {
    const parts = [this.buffered];
    let { length } = this.buffered;
    while (length < count) {
      const { value, done } = await this.chunks.next();
      if (done) break;
      parts.push(Buffer.from(value));
      length += value.length;
    }
    if (parts.length > 1) this.buffered = Buffer.concat(parts);
    return length >= count;
  }

  async take(count: number): Promise<Buffer> {
    if (count < 0 || count > this.limit)
      throw new Error(`an Avro block claims ${count} bytes, and input.limits.batchBytes is ${this.limit}`);
    if (!(await this.has(count))) throw new Error('the Avro container is cut off');
    const taken = this.buffered.subarray(0, count);
    this.buffered = this.buffered.subarray(count);
    return taken;
  }

  async long(): Promise<number> {
    const isWhole = (await this.has(MAX_VARINT_BYTES)) || this.buffered.some((byte) => byte < 128);
    if (!isWhole) throw new Error('the Avro container is cut off');
    const cursor = new AvroCursor(this.buffered, 0);
    const value = cursor.int();
    await this.take(cursor.at);
    return value;
  }

  async bytes(): Promise<Buffer> {
    return this.take(await this.long());
  }
}

async function readMetadata(reader: ContainerReader): Promise<{ schema: string; codec: string }> {
  const metadata = { schema: '', codec: 'null' };
  for (let count = await reader.long(); count !== 0; count = await reader.long()) {
    if (count < 0) await reader.long();
    for (let left = Math.abs(count); left > 0; left--) {
      const key = String(await reader.bytes());
      const value = String(await reader.bytes());
      if (key === 'avro.schema') metadata.schema = value;
      if (key === 'avro.codec') metadata.codec = value;
    }
  }
  return metadata;
}

/** A decompressed block, and what is left of it. */
interface Block {
  bytes: Buffer;
  at: number;
  recordsLeft: number;
}

/** Converts one or more of a block's records. The kernel gets a window of the block, and leaves rare records to `decoder`. */
function nextLines(block: Block, decoder: AvroDecoder, plan = decoder.plan): Buffer {
  const planned = sharedPlannedReader();
  const { data } = planned.input;
  const { at: base, recordsLeft } = block;
  const windowBytes = block.bytes.copy(data, 0, base, base + CHUNK_LENGTH);
  let linesEnd = JSON_START;
  let overflow = '';
  do {
    const jsonEnd = planned.writeNext(plan, block.at - base, windowBytes, linesEnd);
    let offset = base + planned.recordEnd;
    if (jsonEnd > 0) {
      data[jsonEnd] = LINE_FEED;
      linesEnd = jsonEnd + 1;
    } else {
      const decoded = decoder.next(block.bytes, block.at);
      const line = `${toJsonText(decoded.value, plan.maxDepth)}\n`;
      offset = decoded.offset;
      if (linesEnd + Buffer.byteLength(line) > data.length) overflow = line;
      else linesEnd += data.write(line, linesEnd);
    }
    if (offset === block.at) throw new Error('its Avro records are empty');
    block.at = offset;
    block.recordsLeft--;
  } while (block.recordsLeft > 0 && block.at < base + windowBytes && linesEnd < JSON_START + CHUNK_LENGTH && !overflow);
  const lines = Buffer.concat([data.subarray(JSON_START, linesEnd), Buffer.from(overflow)]);
  if (isUtf8(lines)) return lines;
  // Only the decoder replaces invalid UTF-8.
  block.at = base;
  block.recordsLeft = recordsLeft;
  return nextLines(block, decoder, { ...plan, root: UNSUPPORTED });
}

/** Converts an Avro container file to JSON Lines. */
export async function* avroFileAsJson(
  chunks: AsyncIterable<Uint8Array>,
  { depth, batchBytes }: Limits,
): AsyncIterable<Uint8Array> {
  const reader = new ContainerReader(chunks[Symbol.asyncIterator](), batchBytes);
  await reader.take(MAGIC_BYTES);
  const { schema, codec } = await readMetadata(reader);
  if (!Object.hasOwn(CODECS, codec))
    throw new Error(`its Avro codec ${codec} is not one of ${Object.keys(CODECS).join(', ')}`);
  const decoder = new AvroDecoder(parseAvroSchema(schema), depth);
  const sync = await reader.take(SYNC_BYTES);
  while (await reader.has(1)) {
    const count = await reader.long();
    const compressed = await reader.bytes();
    if (!sync.equals(await reader.take(SYNC_BYTES))) throw new Error('an Avro block is damaged');
    const block = { bytes: CODECS[codec](compressed, batchBytes), at: 0, recordsLeft: count };
    while (block.recordsLeft > 0) yield nextLines(block, decoder);
    if (block.at !== block.bytes.length) throw new Error('an Avro block is damaged');
  }
}
