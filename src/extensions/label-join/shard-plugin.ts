import type { ShardPlugin } from '../../parameter-server/plugin.js';
import { assertRequest } from '../../parameter-server/refusal.js';
import { CommitService } from './commit-service.js';
import { JoinSection } from './early/section.js';

/** A commit matters only once some of its rows are pushed, and that push makes a checkpoint due. */
export const shardPlugin: ShardPlugin<JoinSection> = {
  // Checkpoints call the join's commits `releases`.
  section: { key: 'releases', create: (shardIndex) => new JoinSection(shardIndex) },
  async loadHandler() {
    const { CommitReply, CommitRequest } = await import('./generated/commits.js');
    const service = new CommitService();
    return {
      handle(message, { requireState }) {
        const { partitions, section: log } = requireState();
        if (message.vectors.length > 0) return log.answerEarly(message, partitions);
        const request = CommitRequest.decode(message.body);
        assertRequest(
          request.commits.every(({ partition, start, end }) => partitions.has(partition) && start < end),
          'a join commit must cover examples of a known partition',
        );
        return { ...message, body: CommitReply.encode(service.answer(request, log)).finish() };
      },
    };
  },
};
