export { collectFactors, spreadFactors } from './factor-rows';
export { findShares, runFactors } from './factors';
