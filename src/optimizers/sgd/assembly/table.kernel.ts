// The rule of ../index.ts, for the table's kernel.
import { updateHeads } from '../../../parameter-server/table/assembly/heads';
import { parameter, proximalStep } from '../../../parameter-server/table/assembly/rules';

const LEARNING_RATE = 0;
const L1 = 1;
const L2 = 2;

class Sgd {
  nextState(weight: f64, gradient: f64, _oldAccumulator: f64, _newAccumulator: f64, count: f64): f64 {
    return inline.always(proximalStep(weight, gradient, parameter(LEARNING_RATE), parameter(L1), parameter(L2), count));
  }
}

export function updateSgd(first: usize, end: usize, valueBytes: usize, now: i32, halfLife: f64): void {
  updateHeads<Sgd>(first, end, valueBytes, now, halfLife);
}
