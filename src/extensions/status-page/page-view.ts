import type { Serving } from '../../serving/transport.js';
import type { ServerView } from './reporter.js';

/** A server's model and figures, for the status page. */
export function pageViewOf(
  { service, metrics }: Serving,
  process: Pick<ServerView, 'name' | 'trainer' | 'health'>,
): ServerView {
  const { models } = service;
  return {
    ...process,
    model: () => service.current(),
    state: () => models.state(),
    statuses: () => models.statuses?.() ?? [],
    predictions: () => metrics.scored,
    strongest: async (most) => (await models.strongest?.(most)) ?? [],
  };
}
