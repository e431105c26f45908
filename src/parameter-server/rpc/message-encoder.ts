import { copyBytes } from '../../base/bytes.js';
import { toBuffer } from '../../runtime/grpc/protocol.js';
import { Pull, Pulled, Push, Reply, Request } from './generated/shard.js';

/** gRPC puts a header of this size before each message, and the receiver gets both in one buffer. */
const FRAME_HEADER_BYTES = 5;
/** Below this, the generated encoder's copies cost nothing. */
const LARGE_BYTES = 1 << 14;
const MAX_RETAINED_BYTES = 16 << 20;
/** A tag of one byte, up to three of padding, and a length of four. */
const FIELD_HEADER_BYTES = 8;
const LENGTH_BYTES = 4;
const NOTHING = new Uint8Array(0);

/** Numbers of fields in shard.proto. */
const FIELDS = { pull: 6, push: 7, pulled: 3, pullKeys: 2, pulledValues: 1, keys: 4, values: 5, counts: 6 };

type NumberedVector = [field: number, bytes: Uint8Array];

/**
 * Encodes pulls and pushes as ordinary Protobuf, but copies each vector only once, into a reused buffer. Vectors are
 * aligned so that the receiver can read them in place. A result is valid until the next call, so each stream needs its
 * own encoder.
 */
export class MessageEncoder {
  private memory = Buffer.alloc(0);

  readonly request = (request: Request): Buffer => {
    const { pull, push, ...stamp } = request;
    if (pull && pull.keys.length >= LARGE_BYTES) {
      const rest = Pull.encode({ ...pull, keys: NOTHING }).finish();
      return this.join(Request.encode(stamp).finish(), FIELDS.pull, rest, [[FIELDS.pullKeys, pull.keys]]);
    }
    if (push && push.values.length >= LARGE_BYTES) {
      const rest = Push.encode({ ...push, keys: NOTHING, values: NOTHING, counts: NOTHING }).finish();
      const vectors = (['keys', 'values', 'counts'] as const).map((name): NumberedVector => [FIELDS[name], push[name]]);
      return this.join(Request.encode(stamp).finish(), FIELDS.push, rest, vectors);
    }
    return toBuffer(Request.encode(request).finish());
  };

  readonly reply = (reply: Reply): Buffer => {
    const { pulled, ...others } = reply;
    if (!pulled || pulled.values.length < LARGE_BYTES) return toBuffer(Reply.encode(reply).finish());
    const rest = Pulled.encode({ ...pulled, values: NOTHING }).finish();
    return this.join(Reply.encode(others).finish(), FIELDS.pulled, rest, [[FIELDS.pulledValues, pulled.values]]);
  };

  /** Writes `outer`, followed by its `field`: a message that consists of `inner` and the vectors. */
  private join(outer: Uint8Array, field: number, inner: Uint8Array, vectors: NumberedVector[]): Buffer {
    const maxBytes = vectors.reduce(
      (sum, [, bytes]) => sum + FIELD_HEADER_BYTES + bytes.length,
      outer.length + FIELD_HEADER_BYTES + inner.length,
    );
    const memory = this.memory.length >= maxBytes ? this.memory : Buffer.allocUnsafeSlow(Math.ceil(1.25 * maxBytes));
    if (memory.length <= MAX_RETAINED_BYTES) this.memory = memory;
    memory.set(outer);
    const start = outer.length + 1 + LENGTH_BYTES;
    memory.set(inner, start);
    let offset = start + inner.length;
    for (const [number, bytes] of vectors) {
      const tagBytes = 4 - ((FRAME_HEADER_BYTES + offset) % 4);
      writeHeader(memory, offset, number, tagBytes, bytes.length);
      offset += tagBytes + LENGTH_BYTES;
      copyBytes(bytes, memory, offset);
      offset += bytes.length;
    }
    writeHeader(memory, outer.length, field, 1, offset - start);
    return memory.subarray(0, offset);
  }
}

/** A varint may be longer than its value needs. */
function writeVarint(memory: Buffer, offset: number, value: number, bytes: number): void {
  for (let byte = 0; byte < bytes; byte++)
    memory[offset + byte] = ((value >>> (7 * byte)) & 127) | (byte < bytes - 1 ? 128 : 0);
}

function writeHeader(memory: Buffer, offset: number, field: number, tagBytes: number, length: number): void {
  writeVarint(memory, offset, (field << 3) | 2, tagBytes);
  writeVarint(memory, offset + tagBytes, length, LENGTH_BYTES);
}
