import { Node } from '../../assembly/nodes';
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
  /** The node that the key had last time. It holds for this parent, in this generation of nodes. */
  node: Node;
  parent: Node;
  generation: u32;
}

export function childOf(step: Step, index: usize): Step {
  return changetype<Step>(step.children + index * STEP_BYTES);
}
