import type { Delays } from './delays.js';
import { DelayEvidence } from './evidence.js';

/** What outlasts one reading of the topics. */
export interface EarlyContext {
  delays: Delays;
  evidence: DelayEvidence;
  /** What the log last said about whether early labels are learned. */
  announced?: boolean;
}

export const earlyContextOf = (delays: Delays): EarlyContext => ({ delays, evidence: new DelayEvidence(delays.seed) });
