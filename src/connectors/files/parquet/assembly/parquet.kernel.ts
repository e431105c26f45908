// asc: --importMemory

export { fillCell, lookUp, spreadOverNulls } from './cells';
export { writeRows } from './rows';
export { countEqual, readRuns } from './runs';
export { writeValues } from './values';
