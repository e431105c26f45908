import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { peek } from '../../../src/connectors/files/file-bytes.js';

test('the head of a stream that trickles without a pause ends in time, and no byte is lost', async () => {
  const lines = [];
  let isEnding = false;
  async function* trickle() {
    while (!isEnding && lines.length < 1000) {
      await sleep(10);
      lines.push(`${lines.length}\n`);
      yield Buffer.from(lines.at(-1));
    }
  }
  const peeked = await peek(trickle(), () => false, 200);
  expect(peeked).toMatchObject({ isPartial: true, isWhole: false });
  isEnding = true;
  let text = '';
  for await (const chunk of peeked.chunks) text += chunk;
  expect(text).toBe(lines.join(''));
});
