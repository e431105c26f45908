import type { CommitLog } from './commit-log.js';
import type { CommitReply, CommitRequest } from './generated/commits.js';
import { MatchLog } from './match-log.js';

/** Answers the join's requests: on a shard, or within a trainer that has no shards. */
export class CommitService {
  private readonly matches = new MatchLog();

  answer(request: CommitRequest, log: CommitLog): CommitReply {
    for (const report of request.reports) this.matches.add(report);
    return { commits: log.answer(request), matches: request.query && this.matches.answer(request.query) };
  }
}
