import { copyBytes } from '../../base/bytes.js';
import { toBuffer } from '../../runtime/grpc/protocol.js';
import { Pull, Pulled, Push, Reply, Request } from './generated/shard.js';

/** gRPC puts this much in front of a message, and hands its receiver both in one buffer. */
const FRAME_HEADER_BYTES = 5;
/** Below this, the generated encoder's copies cost nothing. */
const LARGE_BYTES = 1 << 14;
const MOST_KEPT_BYTES = 16 << 20;
/** A tag of one byte, up to three of padding, and a length of four. */
const FIELD_HEADER_BYTES = 8;
const LENGTH_BYTES = 4;
const NOTHING = new Uint8Array(0);

/** Numbers of fields in shard.proto. */
const FIELDS = { pull: 6, push: 7, pulled: 3, pullKeys: 2, pulledValues: 1, keys: 4, values: 5, counts: 6 };

type Vector = [field: number, bytes: Uint8Array];

/**
 * Encodes pulls and pushes as ordinary Protobuf, but copies each vector once, into memory that is used again, and to
 * where the receiver can read it in place as words. A result is valid until the next, so each stream has its own.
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
      const vectors = (['keys', 'values', 'counts'] as const).map((name): Vector => [FIELDS[name], push[name]]);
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

  /** `outer`, and then in its `field` a message of `inner` and the vectors. */
  private join(outer: Uint8Array, field: number, inner: Uint8Array, vectors: Vector[]): Buffer {
    const most = vectors.reduce(
      (sum, [, bytes]) => sum + FIELD_HEADER_BYTES + bytes.length,
      outer.length + FIELD_HEADER_BYTES + inner.length,
    );
    const memory = this.memory.length >= most ? this.memory : Buffer.allocUnsafeSlow(Math.ceil(1.25 * most));
    if (memory.length <= MOST_KEPT_BYTES) this.memory = memory;
    memory.set(outer);
    const start = outer.length + 1 + LENGTH_BYTES;
    memory.set(inner, start);
    let at = start + inner.length;
    for (const [number, bytes] of vectors) {
      const tagBytes = 4 - ((FRAME_HEADER_BYTES + at) % 4);
      writeHeader(memory, at, number, tagBytes, bytes.length);
      at += tagBytes + LENGTH_BYTES;
      copyBytes(bytes, memory, at);
      at += bytes.length;
    }
    writeHeader(memory, outer.length, field, 1, at - start);
    return memory.subarray(0, at);
  }
}

/** A varint may be longer than its value needs. */
function writeVarint(memory: Buffer, at: number, value: number, bytes: number): void {
  for (let byte = 0; byte < bytes; byte++)
    memory[at + byte] = ((value >>> (7 * byte)) & 127) | (byte < bytes - 1 ? 128 : 0);
}

function writeHeader(memory: Buffer, at: number, field: number, tagBytes: number, length: number): void {
  writeVarint(memory, at, (field << 3) | 2, tagBytes);
  writeVarint(memory, at + tagBytes, length, LENGTH_BYTES);
}
