// asc: --importMemory
export { updateStatistics } from './heads';
export { absent, addresses, counts, directory, keys, parameters, places, RUN_KEYS, values } from './memory';
export { readStoredWeights } from './rules';
export { confirm, find } from './search';
