import { totalmem } from 'node:os';

/** The rest is for the process itself, and for the copies of a table that checkpoints, snapshots and rollbacks make. */
const SHARE_FOR_TABLES = 0.25;

/** Returns the bytes of the machine's memory, or the container's limit if that is less. */
export const availableMemory = (): number => Math.min(totalmem(), process.constrainedMemory() || Infinity);

/** Returns the size that all tables of one process may reach together when `memory.max` is not set. */
export const defaultTableBytes = (): number => Math.floor(SHARE_FOR_TABLES * availableMemory());
