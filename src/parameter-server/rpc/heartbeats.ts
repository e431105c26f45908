import type { Socket } from 'node:net';
import { Metadata, type ServerDuplexStream } from '@grpc/grpc-js';
import type { Reply, Request } from './generated/shard.js';

export const HEARTBEAT_MS = 1000;

/** Pings and heartbeats take fewer bytes than this in a few seconds, so more must be part of a message. */
export const PROGRESS_BYTES = 1024;

/** The state of one stream that its heartbeats report. */
export interface StreamHeartbeat {
  /** Whether the shard is working on one of the stream's requests. */
  isAnswering: boolean;
  /** Whether the caller has echoed the last heartbeat. */
  isEchoed: boolean;
  stop(): void;
}

/**
 * Tells each caller once a second whether its stream works in both directions, so the caller can tell a long call from
 * a lost one. Heartbeats travel within the stream, because a proxy may answer HTTP/2's pings itself.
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
      const hears = heartbeat.isAnswering || heartbeat.isEchoed || isReceiving;
      heartbeat.isEchoed = false;
      if (call.writable && !call.writableNeedDrain) call.write({ heartbeat: { hears } });
    };
    const heartbeat: StreamHeartbeat = { isAnswering: false, isEchoed: false, stop: () => this.beats.delete(beat) };
    this.beats.add(beat);
    return heartbeat;
  }

  close(): void {
    clearInterval(this.timer);
  }
}
