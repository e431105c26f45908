import { Node } from '../../assembly/nodes';
import { spend } from './cursor';
import { STEP_BYTES } from './protocol';

/** One step of a plan. ../plan.ts explains the fields, and ../plan-memory.ts writes them in this order. */
@unmanaged
export class Step {
  operation: i32;
  number: i32;
  size: i32;
  tag: u32;
  text: usize;
  textLength: usize;
  key: usize;
  keyLength: usize;
  children: usize;
  childCount: usize;
  other: Step;
  /** The node that the key had last time, and where that holds: the generation of nodes, and the parent's address. */
  node: Node;
  nodeScope: u64;
}

export function childOf(step: Step, index: usize): Step {
  return changetype<Step>(step.children + index * STEP_BYTES);
}

/** Counts the work of a loop over all children at once, and returns its bound. If the walk has ended, the loop is empty. */
export function endOfChildren(step: Step): usize {
  return spend(step.childCount) ? step.children + step.childCount * STEP_BYTES : 0;
}
