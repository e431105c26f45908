import type { ClientDuplexStream, ServerDuplexStream } from '@grpc/grpc-js';
import { interruption } from '../../base/errors.js';
import { Notifier } from '../../base/waiting.js';
import type { Parcel, Receipt } from './generated/peer.js';

/** A sender waits while the receiver has this many unread bytes. A single message may be longer. */
export const WINDOW_BYTES = 4 << 20;
const MAX_PEER_MESSAGE_BYTES = 1 << 30;
/** A long message is sent in parcels of this size, so that a slow network is not mistaken for silence. */
const PARCEL_BYTES = 256 << 10;
/** Each message counts this much besides its bytes, so that the number of empty messages is bounded too. */
const OVERHEAD_BYTES = 256;
const NOTHING = new Uint8Array(0);

/** Messages, flow control and heartbeats in both directions between this process and one peer. */
export class PeerChannel {
  outgoing: ServerDuplexStream<Receipt, Parcel> | undefined;
  incoming: ClientDuplexStream<Receipt, Parcel> | undefined;
  hasFinished = false;
  /**
   * The heartbeats sent since each stream last received anything. Unlike time, this count stands still if this process
   * stalls.
   */
  private silence = { incoming: 0, outgoing: 0 };
  private readonly change = new Notifier();
  private readonly unreadSizes: number[] = [];
  private unreadBytes = 0;
  private lastSend: Promise<void> = Promise.resolve();
  private parts: Uint8Array[] = [];
  private readonly inbox: Uint8Array[] = [];
  private heldBytes = 0;
  private unreported = { messages: 0, bytes: 0 };

  constructor(
    /** The peer's name in error messages. */
    readonly name: string,
    private readonly lost: AbortSignal,
    private readonly reportLoss: (cause: string) => void,
  ) {
    lost.addEventListener('abort', () => this.change.notify(), { once: true });
  }

  send(message: Uint8Array): Promise<void> {
    if (message.length > MAX_PEER_MESSAGE_BYTES) throw new RangeError('A message to a peer may hold at most 1 GB');
    const sent = this.lastSend.then(() => this.write(message));
    this.lastSend = sent.catch(() => {});
    return sent;
  }

  async receive(): Promise<Uint8Array> {
    await this.until(() => this.inbox.length > 0);
    const message = this.inbox.shift();
    // Another caller woke first.
    if (!message) return this.receive();
    this.heldBytes -= message.length + OVERHEAD_BYTES;
    this.unreported.messages++;
    this.unreported.bytes += message.length + OVERHEAD_BYTES;
    if (this.unreported.bytes >= WINDOW_BYTES / 4) this.acknowledge();
    return message;
  }

  onParcel({ part, endsMessage, farewell }: Parcel): void {
    this.silence.incoming = 0;
    this.heldBytes += part.length + (endsMessage ? OVERHEAD_BYTES : 0);
    if (this.heldBytes > 2 * WINDOW_BYTES + MAX_PEER_MESSAGE_BYTES)
      this.reportLoss('it sent more than it was allowed to');
    if (this.lost.aborted) return;
    if (part.length > 0) this.parts.push(part);
    if (endsMessage) {
      // An unpooled buffer is aligned for any typed array.
      const message = Buffer.allocUnsafeSlow(this.parts.reduce((sum, { length }) => sum + length, 0));
      let offset = 0;
      for (const piece of this.parts.splice(0)) {
        message.set(piece, offset);
        offset += piece.length;
      }
      this.inbox.push(message);
    }
    if (farewell) this.reportLoss(`it gave up: ${farewell}`);
    else if (farewell === '') this.hasFinished = true;
    this.change.notify();
  }

  onReceipt({ taken }: Receipt): void {
    this.silence.outgoing = 0;
    for (const bytes of this.unreadSizes.splice(0, taken)) this.unreadBytes -= bytes;
    this.change.notify();
  }

  /** Sends heartbeats, and returns for how many of them the peer has been silent. */
  beat(): number {
    if (this.outgoing?.writable) this.outgoing.write({ part: NOTHING, endsMessage: false });
    if (this.hasFinished) return 0;
    this.acknowledge();
    if (this.incoming) this.silence.incoming++;
    if (this.outgoing) this.silence.outgoing++;
    return Math.max(this.silence.incoming, this.silence.outgoing);
  }

  async sendFarewell(farewell: string): Promise<void> {
    await this.lastSend;
    if (!this.outgoing?.writable) return;
    this.outgoing.write({ part: NOTHING, endsMessage: false, farewell });
    this.outgoing.end();
  }

  private acknowledge(): void {
    if (this.incoming?.writable && !this.hasFinished) this.incoming.write({ taken: this.unreported.messages });
    this.unreported = { messages: 0, bytes: 0 };
  }

  private async write(message: Uint8Array): Promise<void> {
    await this.until(() => this.unreadBytes < WINDOW_BYTES);
    this.unreadSizes.push(message.length + OVERHEAD_BYTES);
    this.unreadBytes += message.length + OVERHEAD_BYTES;
    let offset = 0;
    do {
      // The stream encodes a parcel later, so it gets a copy.
      const part = new Uint8Array(message.subarray(offset, offset + PARCEL_BYTES));
      offset += PARCEL_BYTES;
      if (this.outgoing?.writable) this.outgoing.write({ part, endsMessage: offset >= message.length });
    } while (offset < message.length);
  }

  private async until(isReady: () => boolean): Promise<void> {
    for (;;) {
      this.lost.throwIfAborted();
      if (isReady()) return;
      if (this.hasFinished)
        throw interruption(`${this.name} has finished, and this process has not. Start every peer in the same way.`);
      await this.change.changed();
    }
  }
}
