import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ResponseBuffers } from '../../src/kafka/client/socket.js';

const framed = (length, fill) => {
  const response = Buffer.alloc(4 + length, fill);
  response.writeUInt32BE(length);
  return response;
};

test('responses are whole however their bytes arrive, and a large one is valid until two more have arrived', () => {
  const lengths = fc.array(fc.oneof(fc.nat(20), fc.integer({ min: 260_000, max: 400_000 })), { maxLength: 8 });
  fc.assert(
    fc.property(lengths, fc.array(fc.constantFrom(1, 3, 5000, 1e6), { minLength: 1 }), (sizes, reads) => {
      const sent = sizes.map((length, at) => framed(length, at + 1));
      const stream = Buffer.concat(sent);
      const responses = new ResponseBuffers();
      const received = [];
      for (let at = 0, read = 0; at < stream.length; read++) {
        const freeSpace = responses.freeSpace();
        const bytes = stream.copy(freeSpace, 0, at, at + (read < 50 ? reads[read % reads.length] : freeSpace.length));
        at += bytes;
        const response = responses.onBytesRead(bytes);
        if (response) received.push(response);
        for (let last = Math.max(0, received.length - 2); last < received.length; last++)
          expect(received[last].equals(sent[last])).toBe(true);
      }
      expect(received).toHaveLength(sent.length);
    }),
    { seed: 1, numRuns: 60 },
  );
});

test('an HTTP response is refused before memory is allocated for it', () => {
  const responses = new ResponseBuffers();
  expect(() => responses.onBytesRead(responses.freeSpace().write('HTTP/1.1 400'))).toThrow(/not a Kafka response/);
});
