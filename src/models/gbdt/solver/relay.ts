import { deserialize, serialize } from 'node:v8';
import { copyBytes } from '../../../base/bytes.js';
import { allToAll, type Peers } from '../../../runtime/peers/peers.js';
import { currentOutboxes, type ExchangeBuffers, headerOf, releaseBarrier } from './collective.js';
import type { IndexRange } from './shared-arrays.js';

/**
 * All-gathers a value from every peer. Unlike `allGather`, which uses JSON, this preserves typed arrays, maps and
 * infinities.
 */
export async function allGatherCloned<Value>(peers: Peers, value: Value): Promise<Value[]> {
  if (peers.count === 1) return [value];
  const message = serialize(value);
  const all = await allToAll(peers, () => message);
  return all.map((bytes, peer) => (peer === peers.index ? value : deserialize(bytes)));
}

/**
 * Yields an outbox's header, and then the bytes addressed to a range of workers. Their messages are either one shared
 * message or consecutive ones, so a single span covers them.
 */
function* partsOf(outbox: Uint8Array, workers: number, { from, to }: IndexRange): Generator<Uint8Array> {
  yield outbox.subarray(0, 8 * workers);
  const header = headerOf(outbox, workers);
  yield outbox.subarray(header[2 * from], header[2 * to - 1]);
}

/**
 * Completes an exchange that all local workers are waiting at, by swapping outboxes with the peers. `spans` holds the
 * ranks of each process.
 */
export async function relay(peers: Peers, buffers: ExchangeBuffers, spans: IndexRange[]): Promise<void> {
  const outboxes = currentOutboxes(buffers);
  const outboxesOf = ({ from, to }: IndexRange): Uint8Array[] => outboxes.slice(from, to);
  const received = await allToAll(peers, (peer) =>
    Buffer.concat(
      peer === peers.index
        ? []
        : outboxesOf(buffers.local).flatMap((outbox) => [...partsOf(outbox, outboxes.length, spans[peer])]),
    ),
  );
  for (const [peer, message] of received.entries()) {
    if (peer === peers.index) continue;
    let at = 0;
    for (const outbox of outboxesOf(spans[peer])) {
      // The generator is lazy, so the header has been copied by the time it is read.
      for (const part of partsOf(outbox, outboxes.length, buffers.local)) {
        copyBytes(message.subarray(at, at + part.length), part, 0);
        at += part.length;
      }
    }
  }
  releaseBarrier(buffers);
}
