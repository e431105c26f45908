export { collectClasses, runSoftmax, spreadClasses } from './softmax';
