export { usePowersOfTen } from './shortest';
