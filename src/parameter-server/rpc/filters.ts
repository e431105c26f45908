import { constants, deflateRawSync, inflateRawSync } from 'node:zlib';
import { bytesOf, wordsOf } from '../../base/vectors.js';
import { HEAD_WIDTH } from '../../learning/key-layout.js';
import { MAX_MESSAGE_BYTES } from '../../runtime/grpc/protocol.js';
import { type Packed, type Parts, type PluginMessage, type Push, Reply, Request } from './generated/shard.js';
import { type CacheBudget, KeyCache } from './key-cache.js';
import { countBytes, type Filters, type TrafficMeter } from './traffic-meter.js';
import { type ColumnEncoding, decodeVector, encodeVector } from './vector-codec.js';

/** Smaller vectors, messages and key lists are not worth the filters' overhead. */
const MIN_VECTOR_BYTES = 64;
const MIN_DEFLATED_BYTES = 256;
const MIN_CACHED_BYTES = 16;
const NOTHING = new Uint8Array(0);

/** A field that holds a vector, with the encoding that each of its columns allows. */
interface VectorField {
  holder: Record<string, Uint8Array>;
  field: string;
  columns: ColumnEncoding[];
}

const vector = <Holder>(
  holder: Holder | undefined,
  field: keyof Holder & string,
  ...columns: ColumnEncoding[]
): VectorField => ({
  holder: (holder ?? { [field]: NOTHING }) as VectorField['holder'],
  field,
  columns,
});

const exact = (count: number): ColumnEncoding[] => new Array(count).fill('exact');

/** `Packed.vectors` has one bit for each vector, so any further vectors are sent unencoded. */
const MAX_VECTORS = 31;
/** The models after the first whose vectors fit within that limit. */
const MAX_PARTS = 12;

const PLUGIN_ENCODINGS: Record<string, ColumnEncoding> = { SIGNED: 'signed', MAGNITUDE: 'magnitude' };

const partsOf = (others: Parts | undefined): Parts['parts'] => others?.parts.slice(0, MAX_PARTS) ?? [];

const withOwnParts = <Holder extends { others?: Parts }>({ others, ...rest }: Holder): Holder =>
  ({ ...rest, others: others && { ...others, parts: others.parts.map((part) => ({ ...part })) } }) as Holder;

const withOwnVectors = (message: PluginMessage): PluginMessage => ({
  ...message,
  vectors: message.vectors.map((original) => ({ ...original })),
});

/** Returns a copy whose vectors can be replaced. */
function copyOf({ pull, push, plugin, ...rest }: Request): Request {
  return {
    ...rest,
    pull: pull && { ...pull },
    push: push && withOwnParts(push),
    plugin: plugin && withOwnVectors(plugin),
  };
}

/** Returns the part of a request whose keys a later request will repeat. */
function keyHolderOf({ pull, push, plugin }: Request): { keys: Uint8Array } | undefined {
  return (pull?.learning ? pull : undefined) ?? push ?? plugin;
}

/** After a key's head come groups of gradients, each with a sum of squares, which must not be rounded to zero. */
function columnsOf({ counts = NOTHING, values = NOTHING }: Partial<Push>): ColumnEncoding[] {
  const words = wordsOf(values);
  const width = counts.length > 0 ? Math.floor(values.length / counts.length) : 0;
  const groups = Array.from({ length: Math.max(0, width - HEAD_WIDTH) }, (_, column): ColumnEncoding => {
    for (let at = HEAD_WIDTH + column; at < words.length; at += width) if (words[at] < 0) return 'signed';
    return 'exact';
  });
  return ['signed', 'magnitude', 'exact', ...groups];
}

function vectorsOfPlugin({ vectors }: PluginMessage): VectorField[] {
  return vectors
    .slice(0, MAX_VECTORS)
    .map((holder) => vector(holder, 'data', PLUGIN_ENCODINGS[holder.kind] ?? 'exact'));
}

/** The order of the vectors is part of the protocol. An encoded vector states its own columns. */
function vectorsOfRequest({ push, plugin }: Request, isEncoded = false): VectorField[] {
  if (plugin) return vectorsOfPlugin(plugin);
  return [
    vector(push, 'values', ...(push && !isEncoded ? columnsOf(push) : exact(1))),
    vector(push, 'counts', 'exact'),
    vector(push, 'scores', ...exact(3)),
    ...partsOf(push?.others).flatMap((part) => [
      vector(part, 'values', ...(isEncoded ? exact(1) : columnsOf(part))),
      vector(part, 'counts', 'exact'),
    ]),
  ];
}

const pulledVector = (pulled: { values?: Uint8Array } | undefined): VectorField =>
  vector(pulled, 'values', ...exact(pulled?.values && pulled.values.length % 12 === 0 ? 3 : 1));

function vectorsOfReply({ pulled, plugin }: Reply): VectorField[] {
  if (plugin) return vectorsOfPlugin(plugin);
  return [pulledVector(pulled), ...partsOf(pulled?.others).map(pulledVector)];
}

/** Encodes vectors in place, and returns a bit for each one that it encoded. */
function encodeAll(vectors: VectorField[], { compress, fixedPoint }: Omit<Filters, 'keyCache'>): number {
  let encoded = 0;
  for (const [index, { holder, field, columns }] of vectors.entries()) {
    const isRounded = fixedPoint > 0 && columns[0] !== 'exact';
    const { length } = holder[field];
    if (!(compress || isRounded) || length < MIN_VECTOR_BYTES || length % (4 * columns.length) !== 0) continue;
    holder[field] = encodeVector(wordsOf(holder[field]), isRounded ? columns : exact(columns.length), fixedPoint);
    encoded |= 1 << index;
  }
  return encoded;
}

function decodeAll(vectors: VectorField[], encoded: number): void {
  for (const [index, { holder, field }] of vectors.entries())
    if (encoded & (1 << index)) holder[field] = bytesOf(decodeVector(holder[field] ?? NOTHING));
}

/** Byte planes have runs and skewed frequencies but few longer repeats, so deflate's fast run-length mode suffices. */
function bodyOf(plain: Uint8Array, compress: boolean): Pick<Packed, 'body' | 'deflated'> {
  const options = { level: 1, strategy: constants.Z_RLE, chunkSize: plain.length + 64 };
  const body = compress && plain.length >= MIN_DEFLATED_BYTES ? deflateRawSync(plain, options) : plain;
  return body.length < plain.length ? { body, deflated: true } : { body: plain, deflated: false };
}

const plainOf = ({ body, deflated }: Packed): Uint8Array =>
  deflated ? inflateRawSync(body, { maxOutputLength: MAX_MESSAGE_BYTES }) : body;

const PLAIN = { sequence: 0, keysOmitted: false, forget: false, compressReply: false };

/** Applies the wire filters (key cache, compression and fixed point) at the caller's end of one stream. */
export class Packer {
  private readonly cache = new KeyCache();

  constructor(
    private readonly filters: Filters,
    private readonly meter: TrafficMeter,
  ) {}

  /**
   * `sequence` counts the stream's requests. A request that is resent keeps its number, and always includes its keys.
   */
  pack(original: Request, sequence: number, isResent = false): Request {
    const { filters, cache } = this;
    const request = copyOf(original);
    const vectors = encodeAll(vectorsOfRequest(request), filters);
    const packed = {
      ...PLAIN,
      sequence,
      vectors,
      compressReply: filters.compress,
      keysId: undefined as number | undefined,
    };
    const holder = filters.keyCache ? keyHolderOf(request) : undefined;
    if (holder && holder.keys.length >= MIN_CACHED_BYTES) {
      const { id, isKnown } = cache.offer(holder.keys);
      // A batch's keys are not needed after its push.
      packed.keysId = id;
      packed.keysOmitted = isKnown && !isResent;
      packed.forget = !request.pull && !request.plugin;
      if (packed.keysOmitted) holder.keys = NOTHING;
      if (packed.forget) cache.delete(id);
    }
    const body = bodyOf(Request.encode(request).finish(), filters.compress);
    const sent = { boot: original.boot, generation: original.generation, packed: { ...packed, ...body } };
    const size = (message: Request): number => Request.encode(message).finish().length;
    countBytes(this.meter, 'sent', isResent ? 0 : size(original), size(sent));
    return sent;
  }

  unpack(received: Reply): Reply {
    const { packed } = received;
    const reply = packed ? Reply.decode(plainOf(packed)) : received;
    if (packed) decodeAll(vectorsOfReply(reply), packed.vectors);
    const size = Reply.encode(received).finish().length;
    countBytes(this.meter, 'received', packed ? Reply.encode(reply).finish().length : size, size);
    return reply;
  }
}

/** Reverses the wire filters at the shard's end of one stream. */
export class Unpacker {
  private readonly cache: KeyCache;
  private expected = 0;

  constructor(budget: CacheBudget) {
    this.cache = new KeyCache(budget);
  }

  /**
   * Returns undefined if the request's keys are not cached. To keep the order, it does the same for every later request
   * until that one is resent.
   */
  unpack(packed: Packed): Request | undefined {
    const { keysId, keysOmitted, forget, sequence } = packed;
    const known = keysOmitted && keysId !== undefined ? this.cache.get(keysId) : undefined;
    if (sequence !== this.expected || (keysOmitted && !known)) return undefined;
    this.expected = (sequence + 1) >>> 0;
    const request = Request.decode(plainOf(packed));
    const holder = keyHolderOf(request);
    if (holder && known) holder.keys = known;
    if (keysId !== undefined && forget) this.cache.delete(keysId);
    else if (keysId !== undefined && holder && !known) this.cache.set(keysId, holder.keys);
    decodeAll(vectorsOfRequest(request, true), packed.vectors);
    return request;
  }

  pack({ pulled, plugin, ...rest }: Reply, { compressReply }: Packed): Reply {
    const reply = { ...rest, pulled: pulled && withOwnParts(pulled), plugin: plugin && withOwnVectors(plugin) };
    const vectors = encodeAll(vectorsOfReply(reply), { compress: compressReply, fixedPoint: 0 });
    const isLarge = vectors !== 0 || reply.scanned || (plugin && plugin.body.length >= MIN_DEFLATED_BYTES);
    if (!compressReply || !isLarge) return reply;
    return { packed: { ...PLAIN, vectors, ...bodyOf(Reply.encode(reply).finish(), true) } };
  }

  close(): void {
    this.cache.clear();
  }
}
