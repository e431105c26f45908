export { addDenseKey, pinDenseKeys } from './dense-keys';
export { explainNetwork } from './explain';
export { runLinearMember } from './linear-member';
export { runNetwork } from './pass';
