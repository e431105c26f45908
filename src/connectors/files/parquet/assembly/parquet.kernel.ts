// asc: --importMemory

export { usePowersOfTen } from './floats';
export { writeRows } from './rows';
export { countEqual, lookUp, readRuns, spreadOverNulls } from './runs';
export { writeValues } from './values';
