import { deserialize, serialize } from 'node:v8';
import { copyBytes } from '../../../base/bytes.js';
import { allToAll, type Peers } from '../../../runtime/peers/peers.js';
import type { Span } from './shared-arrays.js';
import { currentBoxes, endTurn, headerOf, type Mailroom } from './team.js';

/** Every peer's value, by index. Unlike JSON, this keeps typed arrays, maps and infinities. */
export async function gatherCopies<Value>(peers: Peers, value: Value): Promise<Value[]> {
  if (peers.count === 1) return [value];
  const message = serialize(value);
  const all = await allToAll(peers, () => message);
  return all.map((bytes, peer) => (peer === peers.index ? value : deserialize(bytes)));
}

/** A box's header, and the part of it that is for some workers. Their messages are one and the same, or lie in order. */
function* partsOf(box: Uint8Array, workers: number, { from, to }: Span): Generator<Uint8Array> {
  yield box.subarray(0, 8 * workers);
  const header = headerOf(box, workers);
  yield box.subarray(header[2 * from], header[2 * to - 1]);
}

/** Completes an exchange at which all local workers wait. `spans` are the workers of each process. */
export async function relay(peers: Peers, room: Mailroom, spans: Span[]): Promise<void> {
  const boxes = currentBoxes(room);
  const boxesOf = ({ from, to }: Span): Uint8Array[] => boxes.slice(from, to);
  const received = await allToAll(peers, (peer) =>
    Buffer.concat(
      peer === peers.index ? [] : boxesOf(room.local).flatMap((box) => [...partsOf(box, boxes.length, spans[peer])]),
    ),
  );
  for (const [peer, message] of received.entries()) {
    if (peer === peers.index) continue;
    let at = 0;
    for (const box of boxesOf(spans[peer])) {
      // The header is in place by the time that the generator reads it.
      for (const part of partsOf(box, boxes.length, room.local)) {
        copyBytes(message.subarray(at, at + part.length), part, 0);
        at += part.length;
      }
    }
  }
  endTurn(room);
}
