export { clearPlans, selectPlan, writeJson } from './records';
