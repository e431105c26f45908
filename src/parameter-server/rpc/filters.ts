import { constants, deflateRawSync, inflateRawSync } from 'node:zlib';
import { bytesOf, wordsOf } from '../../base/vectors.js';
import { HEAD_WIDTH } from '../../learning/key-layout.js';
import { MAX_MESSAGE_BYTES } from '../../runtime/grpc/protocol.js';
import { type Packed, type Parts, type PluginMessage, type Push, Reply, Request } from './generated/shard.js';
import { type CacheBudget, KeyCache } from './key-cache.js';
import { countBytes, type Filters, type Meter } from './traffic-meter.js';
import { type ColumnEncoding, decodeVector, encodeVector } from './vector-codec.js';

/** Shorter vectors, key lists and messages are not worth the filters' own bytes and time. */
const LEAST_VECTOR_BYTES = 64;
const LEAST_DEFLATED_BYTES = 256;
const LEAST_CACHED_BYTES = 16;
const NOTHING = new Uint8Array(0);

/** A field that holds a vector, with what may be done to each of its lanes. */
interface Vector {
  holder: Record<string, Uint8Array>;
  field: string;
  lanes: ColumnEncoding[];
}

const vector = <Holder>(
  holder: Holder | undefined,
  field: keyof Holder & string,
  ...lanes: ColumnEncoding[]
): Vector => ({
  holder: (holder ?? { [field]: NOTHING }) as Vector['holder'],
  field,
  lanes,
});

const exact = (count: number): ColumnEncoding[] => new Array(count).fill('exact');

/** `Packed.vectors` has one bit for each vector, so any further vectors are sent unencoded. */
const MAX_VECTORS = 31;
/** The models after the first whose vectors fit within that limit. */
const MOST_PARTS = 12;

const PLUGIN_ENCODINGS: Record<string, ColumnEncoding> = { SIGNED: 'signed', MAGNITUDE: 'magnitude' };

const partsOf = (others: Parts | undefined): Parts['parts'] => others?.parts.slice(0, MOST_PARTS) ?? [];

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

/** The part with keys that the next or a later request will repeat. */
function keyHolderOf({ pull, push, plugin }: Request): { keys: Uint8Array } | undefined {
  return (pull?.learning ? pull : undefined) ?? push ?? plugin;
}

/** After a key's head come groups of gradients, each with a sum of squares, which must not be rounded to zero. */
function lanesOf({ counts = NOTHING, values = NOTHING }: Partial<Push>): ColumnEncoding[] {
  const words = wordsOf(values);
  const width = counts.length > 0 ? Math.floor(values.length / counts.length) : 0;
  const groups = Array.from({ length: Math.max(0, width - HEAD_WIDTH) }, (_, lane): ColumnEncoding => {
    for (let at = HEAD_WIDTH + lane; at < words.length; at += width) if (words[at] < 0) return 'signed';
    return 'exact';
  });
  return ['signed', 'magnitude', 'exact', ...groups];
}

function vectorsOfPlugin({ vectors }: PluginMessage): Vector[] {
  return vectors
    .slice(0, MAX_VECTORS)
    .map((holder) => vector(holder, 'data', PLUGIN_ENCODINGS[holder.kind] ?? 'exact'));
}

/** Their order is part of the protocol. An encoded vector names its own lanes. */
function vectorsOfRequest({ push, plugin }: Request, isEncoded = false): Vector[] {
  if (plugin) return vectorsOfPlugin(plugin);
  return [
    vector(push, 'values', ...(push && !isEncoded ? lanesOf(push) : exact(1))),
    vector(push, 'counts', 'exact'),
    vector(push, 'scores', ...exact(3)),
    ...partsOf(push?.others).flatMap((part) => [
      vector(part, 'values', ...(isEncoded ? exact(1) : lanesOf(part))),
      vector(part, 'counts', 'exact'),
    ]),
  ];
}

const pulledVector = (pulled: { values?: Uint8Array } | undefined): Vector =>
  vector(pulled, 'values', ...exact(pulled?.values && pulled.values.length % 12 === 0 ? 3 : 1));

function vectorsOfReply({ pulled, plugin }: Reply): Vector[] {
  if (plugin) return vectorsOfPlugin(plugin);
  return [pulledVector(pulled), ...partsOf(pulled?.others).map(pulledVector)];
}

/** Returns a bit for each vector that it has encoded. */
function encodeAll(vectors: Vector[], { compress, fixedPoint }: Omit<Filters, 'keyCache'>): number {
  let encoded = 0;
  for (const [index, { holder, field, lanes }] of vectors.entries()) {
    const isRounded = fixedPoint > 0 && lanes[0] !== 'exact';
    const { length } = holder[field];
    if (!(compress || isRounded) || length < LEAST_VECTOR_BYTES || length % (4 * lanes.length) !== 0) continue;
    holder[field] = encodeVector(wordsOf(holder[field]), isRounded ? lanes : exact(lanes.length), fixedPoint);
    encoded |= 1 << index;
  }
  return encoded;
}

function decodeAll(vectors: Vector[], encoded: number): void {
  for (const [index, { holder, field }] of vectors.entries())
    if (encoded & (1 << index)) holder[field] = bytesOf(decodeVector(holder[field] ?? NOTHING));
}

/** Planes of bytes have runs and skewed counts, but few repeats, and searching for none makes deflate fast. */
function bodyOf(plain: Uint8Array, compress: boolean): Pick<Packed, 'body' | 'deflated'> {
  const options = { level: 1, strategy: constants.Z_RLE, chunkSize: plain.length + 64 };
  const body = compress && plain.length >= LEAST_DEFLATED_BYTES ? deflateRawSync(plain, options) : plain;
  return body.length < plain.length ? { body, deflated: true } : { body: plain, deflated: false };
}

const plainOf = ({ body, deflated }: Packed): Uint8Array =>
  deflated ? inflateRawSync(body, { maxOutputLength: MAX_MESSAGE_BYTES }) : body;

const PLAIN = { sequence: 0, keysOmitted: false, forget: false, compressReply: false };

/** The caller's end of one stream. */
export class Packer {
  private readonly cache = new KeyCache();

  constructor(
    private readonly filters: Filters,
    private readonly meter: Meter,
  ) {}

  /** `sequence` counts the stream's requests. One that is sent again keeps its number, and has its keys whole. */
  pack(original: Request, sequence: number, isResent = false): Request {
    const { filters, cache } = this;
    const request = copyOf(original);
    const vectors = encodeAll(vectorsOfRequest(request), filters);
    const packed: Packed = {
      ...PLAIN,
      sequence,
      vectors,
      compressReply: filters.compress,
      body: NOTHING,
      deflated: false,
    };
    const holder = filters.keyCache ? keyHolderOf(request) : undefined;
    if (holder && holder.keys.length >= LEAST_CACHED_BYTES) {
      const { id, isKnown } = cache.offer(holder.keys);
      // A batch's keys end with its push.
      Object.assign(packed, {
        keysId: id,
        keysOmitted: isKnown && !isResent,
        forget: !request.pull && !request.plugin,
      });
      if (packed.keysOmitted) holder.keys = NOTHING;
      if (packed.forget) cache.delete(id);
    }
    Object.assign(packed, bodyOf(Request.encode(request).finish(), filters.compress));
    const sent = { boot: original.boot, generation: original.generation, packed };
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

/** The shard's end of one stream. */
export class Unpacker {
  private readonly cache: KeyCache;
  private expected = 0;

  constructor(allowance: CacheBudget) {
    this.cache = new KeyCache(allowance);
  }

  /** Gives undefined for a request whose keys it lacks, and for those behind it until that is sent again, so order is kept. */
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
    const isLarge = vectors !== 0 || reply.scanned || (plugin && plugin.body.length >= LEAST_DEFLATED_BYTES);
    if (!compressReply || !isLarge) return reply;
    return { packed: { ...PLAIN, vectors, ...bodyOf(Reply.encode(reply).finish(), true) } };
  }

  close(): void {
    this.cache.clear();
  }
}
