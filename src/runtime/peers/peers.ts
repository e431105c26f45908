/** The processes of one job, numbered from 0, as one of them sees them. */
export interface Peers {
  readonly index: number;
  readonly count: number;
  /** Aborts once any peer is lost or gives up. Its reason is an interruption, with which every later call fails too. */
  readonly lost: AbortSignal;
  /**
   * Messages to one peer arrive once each, in the order of these calls. The call waits while that peer has a full
   * window of unread bytes, so keep receiving while awaiting it. The bytes may be reused once it resolves.
   */
  send(to: number, message: Uint8Array): Promise<void>;
  /** Returns that peer's next message, aligned for any typed array. */
  receive(from: number): Promise<Uint8Array>;
  /**
   * Waits for sent messages to arrive, and frees the port. With an error, the other peers receive it at once and fail.
   */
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

/**
 * Every peer calls this with a message for each peer. Returns the messages for this peer by sender, including its own.
 */
export function allToAll(peers: Peers, messageFor: (peer: number) => Uint8Array): Promise<Uint8Array[]> {
  async function swap(peer: number): Promise<Uint8Array> {
    if (peer === peers.index) return messageFor(peer);
    const [received] = await Promise.all([peers.receive(peer), peers.send(peer, messageFor(peer))]);
    return received;
  }
  return Promise.all(Array.from({ length: peers.count }, (_, peer) => swap(peer)));
}

/** Returns every peer's value, by index. Values travel as JSON. */
export async function allGather<Value>(peers: Peers, value: Value): Promise<Value[]> {
  const message = Buffer.from(JSON.stringify([value]));
  const decoder = new TextDecoder();
  return (await allToAll(peers, () => message)).map((bytes) => JSON.parse(decoder.decode(bytes))[0]);
}
