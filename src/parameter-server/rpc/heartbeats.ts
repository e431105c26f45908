import type { Socket } from 'node:net';
import { Metadata, type ServerDuplexStream } from '@grpc/grpc-js';
import type { Reply, Request } from './generated/shard.js';

export const HEARTBEAT_MS = 1000;

/** More bytes than pings and heartbeats take in a few seconds, so a part of a message. */
export const PROGRESS_BYTES = 1024;

/** What the heartbeats know of one stream. */
export interface StreamHeartbeat {
  /** Whether the shard has a request of the stream in hand. */
  isAnswering: boolean;
  /** Whether the caller has echoed the last heartbeat. */
  isEchoed: boolean;
  stop(): void;
}

/**
 * Tells each caller once a second whether its stream works in both directions. That lets a caller tell
 * a long call from a lost one. They go within the stream, since a proxy may answer HTTP/2's pings itself.
 */
export class Heartbeats {
  private readonly beats = new Set<() => void>();
  private readonly timer = setInterval(() => {
    for (const beat of this.beats) beat();
  }, HEARTBEAT_MS).unref();

  start(call: ServerDuplexStream<Request, Reply>, socket: Socket | undefined): StreamHeartbeat {
    // The headers tell the caller at once that the connection works.
    call.sendMetadata(new Metadata());
    let bytesRead = socket?.bytesRead ?? 0;
    const beat = (): void => {
      const before = bytesRead;
      bytesRead = socket?.bytesRead ?? 0;
      // A large request may take many seconds to arrive over a slow network.
      const isReceiving = bytesRead - before >= PROGRESS_BYTES;
      const hears = pulse.isAnswering || pulse.isEchoed || isReceiving;
      pulse.isEchoed = false;
      if (call.writable && !call.writableNeedDrain) call.write({ heartbeat: { hears } });
    };
    const pulse: StreamHeartbeat = { isAnswering: false, isEchoed: false, stop: () => void this.beats.delete(beat) };
    this.beats.add(beat);
    return pulse;
  }

  close(): void {
    clearInterval(this.timer);
  }
}
