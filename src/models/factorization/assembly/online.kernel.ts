export { findShares, runFactors } from './factors';
