// asc: --importMemory
export { read, update } from './heads';
export { absent, addresses, counts, directory, keys, places, RUN_KEYS, values } from './memory';
export { confirm, find } from './search';
