// The rule of ../index.ts, for the table's kernel.
import { updateHeads } from '../../../parameter-server/table/assembly/heads';
import { parameter, proximalStep } from '../../../parameter-server/table/assembly/rules';

const LEARNING_RATE = 0;
const BETA = 1;
const L1 = 2;
const L2 = 3;

class AdaGrad {
  nextState(weight: f64, gradient: f64, _oldAccumulator: f64, newAccumulator: f64, count: f64): f64 {
    const rate = parameter(LEARNING_RATE) / (parameter(BETA) + sqrt(newAccumulator));
    return inline.always(proximalStep(weight, gradient, rate, parameter(L1), parameter(L2), count));
  }
}

export function updateAdaGrad(first: usize, end: usize, valueBytes: usize, now: i32, halfLife: f64): void {
  updateHeads<AdaGrad>(first, end, valueBytes, now, halfLife);
}
