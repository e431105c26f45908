import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Answers } from '../../src/kafka/client/socket.js';

const framed = (length, fill) => {
  const answer = Buffer.alloc(4 + length, fill);
  answer.writeUInt32BE(length);
  return answer;
};

test('answers come whole however their bytes arrive, and a large one lasts until two more have come', () => {
  const lengths = fc.array(fc.oneof(fc.nat(20), fc.integer({ min: 260_000, max: 400_000 })), { maxLength: 8 });
  fc.assert(
    fc.property(lengths, fc.array(fc.constantFrom(1, 3, 5000, 1e6), { minLength: 1 }), (sizes, reads) => {
      const sent = sizes.map((length, at) => framed(length, at + 1));
      const stream = Buffer.concat(sent);
      const answers = new Answers();
      const received = [];
      for (let at = 0, read = 0; at < stream.length; read++) {
        const room = answers.room();
        const bytes = stream.copy(room, 0, at, at + (read < 50 ? reads[read % reads.length] : room.length));
        at += bytes;
        const answer = answers.arrived(bytes);
        if (answer) received.push(answer);
        for (let last = Math.max(0, received.length - 2); last < received.length; last++)
          expect(received[last].equals(sent[last])).toBe(true);
      }
      expect(received).toHaveLength(sent.length);
    }),
    { seed: 1, numRuns: 60 },
  );
});

test('what an HTTP server sends is refused before room is made for it', () => {
  const answers = new Answers();
  expect(() => answers.arrived(answers.room().write('HTTP/1.1 400'))).toThrow(/no answer of a Kafka broker/);
});
