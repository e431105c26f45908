/* The parts of kafkajs that it does not export. package.json pins the version that they were read from. */

declare module 'kafkajs/src/protocol/encoder.js' {
  export default class Encoder {
    writeInt8(value: number): Encoder;
    writeInt32(value: number): Encoder;
    writeInt64(value: number): Encoder;
    writeUVarInt(value: number): Encoder;
    writeString(value: string): Encoder;
    writeArray(values: string[], type: 'string'): Encoder;
    writeBuffer(value: Buffer): Encoder;
  }
}

declare module 'kafkajs/src/protocol/decoder.js' {
  export default class Decoder {
    constructor(payload: Buffer);
    offset: number;
    readInt16(): number;
    readInt32(): number;
    readInt64(): bigint;
    readUVarInt(): number;
    readString(): string;
    readBytes(length?: number): Buffer | null;
    readArray<Item>(read: () => Item): Item[];
  }
}

declare module 'kafkajs/src/protocol/error.js' {
  const errors: { createErrorFromCode(code: number): Error & { type: string } };
  export default errors;
}

declare module 'kafkajs/src/protocol/requests/fetch/v11/request.js' {
  export default function fetchVersion11(fields: object): object;
}

declare module 'kafkajs/src/protocol/requests/joinGroup/v4/request.js' {
  export default function joinGroupVersion4(fields: object): object;
}

declare module 'kafkajs/src/protocol/requests/produce/v7/request.js' {
  export default function produceVersion7(fields: object): object;
}

declare module 'kafkajs/src/producer/partitioners/default/murmur2.js' {
  export default function murmur2(key: Buffer | string): number;
}
