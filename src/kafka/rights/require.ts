import { failure } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import type { RequiredRight } from './required-rights.js';

/** Throws an error that names every missing right. kafkajs is loaded only if there is a right to check. */
export async function requireRights(needs: RequiredRight[], log: Log): Promise<void> {
  if (needs.length === 0) return;
  const { findMissingRights } = await import('./find-missing.js');
  const problems = await findMissingRights(needs, log);
  if (problems.length > 0) throw failure(problems.join(' '));
}
