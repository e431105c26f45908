import { totalmem } from 'node:os';

/** The rest is for the process itself, and for the copies that checkpoints, rollbacks and the guard make of a table. */
const SHARE_FOR_TABLES = 0.25;

/** The bytes of the machine's memory, or of the container's if that is less. */
export const availableMemory = (): number => Math.min(totalmem(), process.constrainedMemory() || Infinity);

/** What all the tables of one process may grow to, where `memory.max` is not set. */
export const defaultTableBytes = (): number => Math.floor(SHARE_FOR_TABLES * availableMemory());
