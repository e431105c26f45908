/*
 * `freshet train` nearly always needs an embedded shard, and can do little until that is running. main.ts imports this
 * file first, so that the thread loads on another core while the program loads and reads its settings.
 */
import { STEADY_MEMORY } from '../../runtime/threads.js';
import { startInAdvance } from '../../runtime/worker-group.js';

if (process.argv[2] === 'train') startInAdvance('shard', STEADY_MEMORY);
