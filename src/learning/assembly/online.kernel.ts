export { copyHeadsIn } from './groups';
export { gather, normalize, run, scatter } from './linear';
export { setLoss } from './loss';
