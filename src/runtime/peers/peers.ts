/** The processes of one job, numbered from 0, as one of them sees them. */
export interface Peers {
  readonly index: number;
  readonly count: number;
  /** Given once any peer is lost or gives up. Its reason is an interruption, with which every later call fails too. */
  readonly lost: AbortSignal;
  /**
   * Messages to one peer arrive once each, in the order of these calls. It waits while that peer has a window's worth that
   * it has not taken, so await it, and receive meanwhile. The bytes may be reused once it resolves.
   */
  send(to: number, message: Uint8Array): Promise<void>;
  /** The next message of that peer, aligned for any typed array. */
  receive(from: number): Promise<Uint8Array>;
  /** Lets what was sent arrive, and frees the port. With an error, the others are told it at once, and fail. */
  close(error?: unknown): Promise<void>;
}

const noOther = (): Promise<never> => Promise.reject(new RangeError('There is no other peer'));

/** A job of one process. */
export const ALONE: Peers = {
  index: 0,
  count: 1,
  lost: new AbortController().signal,
  send: noOther,
  receive: noOther,
  close: async () => {},
};

/** Every peer calls this with a message for each. It gives what each had for this one, by index, its own included. */
export function allToAll(peers: Peers, messageFor: (peer: number) => Uint8Array): Promise<Uint8Array[]> {
  const swap = async (peer: number): Promise<Uint8Array> =>
    peer === peers.index
      ? messageFor(peer)
      : (await Promise.all([peers.receive(peer), peers.send(peer, messageFor(peer))]))[0];
  return Promise.all(Array.from({ length: peers.count }, (_, peer) => swap(peer)));
}

/** Every peer's value, by index. They travel as JSON. */
export async function allGather<Value>(peers: Peers, value: Value): Promise<Value[]> {
  const message = Buffer.from(JSON.stringify([value]));
  const decoder = new TextDecoder();
  return (await allToAll(peers, () => message)).map((bytes) => JSON.parse(decoder.decode(bytes))[0]);
}
