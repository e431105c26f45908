import type { Log } from '../../base/log.js';
import { rateLimited } from '../../base/rate-limited.js';
import type { Request } from '../rpc/generated/shard.js';
import type { Responder } from '../rpc/link.js';

/** Describes a request that replaces the weights or the positions. */
function changeIn({ upload, rollback, seek, load }: Request): string | undefined {
  if (upload?.last) return 'Restore from a backup';
  if (rollback && !rollback.onlyCheck) return `Rollback to ${new Date(rollback.time).toJSON()}`;
  if (seek) return 'Reset of the positions';
  if (load && load.examples > 0) return 'Seeding from a model file';
  return undefined;
}

/** Describes a request that copies a part of the model out. */
function copyIn({ download, scan }: Request): string | undefined {
  if (download) return 'Download of a checkpoint';
  if (scan?.section) return `Read of the model's section ${JSON.stringify(scan.section)}`;
  if (scan && !scan.count && !scan.names) return 'Export of the weights';
  return undefined;
}

/** Logs who has replaced or copied a shard's model. */
export class Audit {
  private readonly logCopy = rateLimited((line) => this.log.info(line));
  private readonly logRefusal = rateLimited((line) => this.log.warn(line));

  constructor(private readonly log: Log) {}

  /** Wraps a connection's responder. `caller` is the address at the other end. */
  watch(responder: Responder, caller: string): Responder {
    // A copy takes many requests, and a publishing trainer makes copies repeatedly, so each connection logs one line.
    const copies = new Set<string>();
    return {
      respond: (request) => {
        const change = changeIn(request);
        const copy = copyIn(request);
        const reply = responder.respond(request);
        if (!change && !copy) return reply;
        return Promise.resolve(reply).then((answer) => {
          const event = `${change ?? copy}, asked for by ${caller}`;
          if (answer.refusal) {
            this.logRefusal(`${event}, was refused: ${answer.refusal.message}`);
          } else if (change) {
            this.log.warn(event);
          } else if (copy && !copies.has(copy)) {
            copies.add(copy);
            this.logCopy(event);
          }
          return answer;
        });
      },
      close: () => responder.close(),
    };
  }
}
