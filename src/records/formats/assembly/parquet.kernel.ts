// The online kernel and Parquet's both write JSON text with this folder's functions.
export { usePowersOfTen } from './shortest';
