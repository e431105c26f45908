// asc: --importMemory
export { areAllOne, numberKeys, rehash } from './dictionary';
export { distribute } from './distribute';
export { addSteps, extrapolate, gradients, keepActive, loss } from './sweeps';
