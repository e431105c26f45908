import type { ClientDuplexStream, ServerDuplexStream } from '@grpc/grpc-js';
import { interruption } from '../../base/errors.js';
import { Notifier } from '../../base/waiting.js';
import type { Parcel, Receipt } from './generated/peer.js';

/** A sender waits while the receiver has this much untaken. One message may be longer. */
export const WINDOW_BYTES = 4 << 20;
const MAX_PEER_MESSAGE_BYTES = 1 << 30;
/** Parcels of a long message keep arriving, so a slow network is not mistaken for silence. */
const PARCEL_BYTES = 256 << 10;
/** What a message costs besides its bytes, so that empty ones are bounded too. */
const OVERHEAD_BYTES = 256;
const NOTHING = new Uint8Array(0);

/** Both directions between this process and one peer. */
export class PeerChannel {
  outgoing: ServerDuplexStream<Receipt, Parcel> | undefined;
  incoming: ClientDuplexStream<Receipt, Parcel> | undefined;
  hasFinished = false;
  /** Heartbeats of ours since the last word on each stream. Counting them, and not time, forgives our own stalls. */
  private silence = { incoming: 0, outgoing: 0 };
  private readonly change = new Notifier();
  private readonly untaken: number[] = [];
  private untakenBytes = 0;
  private lastSend: Promise<void> = Promise.resolve();
  private parts: Uint8Array[] = [];
  private readonly inbox: Uint8Array[] = [];
  private heldBytes = 0;
  private unreported = { messages: 0, bytes: 0 };

  constructor(
    /** As errors call the peer. */
    readonly name: string,
    private readonly lost: AbortSignal,
    private readonly lose: (cause: string) => void,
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
    if (this.heldBytes > 2 * WINDOW_BYTES + MAX_PEER_MESSAGE_BYTES) this.lose('it sent more than it was allowed to');
    if (this.lost.aborted) return;
    if (part.length > 0) this.parts.push(part);
    if (endsMessage) {
      const message = Buffer.allocUnsafeSlow(this.parts.reduce((sum, { length }) => sum + length, 0));
      let at = 0;
      for (const piece of this.parts.splice(0)) {
        message.set(piece, at);
        at += piece.length;
      }
      this.inbox.push(message);
    }
    if (farewell) this.lose(`it gave up: ${farewell}`);
    else if (farewell === '') this.hasFinished = true;
    this.change.notify();
  }

  onReceipt({ taken }: Receipt): void {
    this.silence.outgoing = 0;
    for (const bytes of this.untaken.splice(0, taken)) this.untakenBytes -= bytes;
    this.change.notify();
  }

  /** Sends heartbeats, and gives the number of them that the peer has been silent for. */
  beat(): number {
    if (this.outgoing?.writable) this.outgoing.write({ part: NOTHING, endsMessage: false });
    if (this.hasFinished) return 0;
    this.acknowledge();
    return Math.max(this.incoming ? ++this.silence.incoming : 0, this.outgoing ? ++this.silence.outgoing : 0);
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
    await this.until(() => this.untakenBytes < WINDOW_BYTES);
    this.untaken.push(message.length + OVERHEAD_BYTES);
    this.untakenBytes += message.length + OVERHEAD_BYTES;
    let at = 0;
    do {
      // The stream encodes a parcel later, so it gets a copy.
      const part = new Uint8Array(message.subarray(at, at + PARCEL_BYTES));
      at += PARCEL_BYTES;
      if (this.outgoing?.writable) this.outgoing.write({ part, endsMessage: at >= message.length });
    } while (at < message.length);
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
