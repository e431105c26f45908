export { collectFactors, spreadFactors } from './factor-rows';
export { copyHeadsIn, copyHeadsOut } from './groups';
export { collectLanes, spreadLanes } from './lane-keys';
export { runLanes } from './lanes';
export { gather, run, scatter } from './linear';
export { setLoss } from './loss';
export { normalize } from './normalize';
