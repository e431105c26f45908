// The entry points for Avro and Protobuf. Positions are offsets in `input`.
import { areEqual } from '../../assembly/bytes';
import { input, results, rewritten } from '../../assembly/memory';
import { Node } from '../../assembly/nodes';
import { MAX_SCANNED_BYTES } from '../../assembly/protocol';
import { walkAvro } from './avro';
import { at, end, isWalking, startWalk } from './cursor';
import { out, startOutput } from './output';
import { walkProtobuf } from './protobuf';
import { MESSAGE, ORDERED_MESSAGE } from './protocol';
import { Step } from './step';
import { letValuesSkipText } from './values';

/** A plan, and the prefix of the records that it reads: their schema's id and any message indexes. Its bytes follow. */
@unmanaged
class Selection {
  plan: Step;
  maxDepth: i32;
  prefixBytes: usize;
}

const SELECTION_BYTES: usize = 48;
const MAX_SELECTIONS: usize = 32;
const SELECTIONS = memory.data(((MAX_SELECTIONS + 1) * SELECTION_BYTES) as i32, 8);

let selectionCount: usize = 0;

function selectionAt(index: usize): Selection {
  return changetype<Selection>(SELECTIONS + index * SELECTION_BYTES);
}

function prefixOf(selection: Selection): usize {
  return changetype<usize>(selection) + offsetof<Selection>();
}

/** Returns the index of the selection whose prefix starts a record, or their count. */
function findSelection(start: usize): usize {
  let index: usize = 0;
  while (index < selectionCount && !areEqual(prefixOf(selectionAt(index)), start, selectionAt(index).prefixBytes))
    index++;
  return index;
}

/** Whether `scanRows` is to take its records for binary ones. */
export function hasPlans(): bool {
  return selectionCount > 0;
}

export function clearPlans(skipsText: bool): void {
  selectionCount = 0;
  letValuesSkipText(skipsText);
}

/** Selects a plan for all records with the same prefix as this one. It returns false if there is no room for that. */
export function selectPlan(plan: Step, from: usize, prefixBytes: usize, maxDepth: i32): bool {
  if (findSelection(input + from) < selectionCount) return true;
  if (selectionCount === MAX_SELECTIONS || offsetof<Selection>() + prefixBytes > SELECTION_BYTES) return false;
  const selection = selectionAt(selectionCount++);
  selection.plan = plan;
  selection.maxDepth = maxDepth;
  selection.prefixBytes = prefixBytes;
  memory.copy(prefixOf(selection), input + from, prefixBytes);
  return true;
}

/** Walks a record into an output that lies from `target` up to `limit`. `root` is 0 for JSON. */
function walk(plan: Step, root: Node, start: usize, stop: usize, maxDepth: i32, target: usize, limit: usize): bool {
  startWalk(start, stop, maxDepth);
  startOutput(root, target, limit);
  if (plan.operation !== MESSAGE && plan.operation !== ORDERED_MESSAGE) {
    walkAvro(plan, root);
    return isWalking();
  }
  walkProtobuf(plan, root, true);
  if (isWalking()) return true;
  startWalk(start, stop, maxDepth);
  startOutput(root, target, limit);
  walkProtobuf(plan, root, false);
  return isWalking();
}

/** Lists the cells of the record between these addresses, or returns false to leave it to the host. */
export function listPlannedCells(root: Node, start: usize, stop: usize, maxDepth: i32): bool {
  const index = findSelection(start);
  const selection = selectionAt(index);
  if (index === selectionCount || start + selection.prefixBytes > stop) return false;
  const first = start + selection.prefixBytes;
  const depth = min(maxDepth, selection.maxDepth);
  return walk(selection.plan, root, first, stop, depth, rewritten, rewritten + MAX_SCANNED_BYTES) && at === end;
}

/**
 * Writes a record as JSON at `target`, in the second half of `input`. It returns where the JSON ends, or 0 to leave the
 * record to the host. `results` gets where the record ended, which may be before `to`.
 */
export function writeJson(plan: Step, from: usize, to: usize, target: usize, maxDepth: i32): usize {
  const limit = input + 2 * MAX_SCANNED_BYTES;
  if (!walk(plan, changetype<Node>(0), input + from, input + to, maxDepth, input + target, limit)) return 0;
  store<usize>(results, at - input);
  // The last value is followed by a comma, like every other.
  return out - 1 - input;
}
