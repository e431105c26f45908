import { mix } from '../../../../src/records/features/hash.js';

/** All that is random in one simulated run, and a count of the faults that it caused. */
export class Chance {
  /** While this is false, no fault happens. */
  isStormy = true;
  faults = {};

  constructor(private state) {
    this.state = mix(state + 1);
  }

  next() {
    this.state = (this.state + 0x9e3779b9) | 0;
    return (mix(this.state) >>> 0) / 2 ** 32;
  }

  between(least, most) {
    return least + Math.floor(this.next() * (most - least + 1));
  }

  pick(list) {
    return list[this.between(0, list.length - 1)];
  }

  note(fault) {
    this.faults[fault] = (this.faults[fault] ?? 0) + 1;
  }

  strikes(fault, probability) {
    const isStruck = this.isStormy && this.next() < probability;
    if (isStruck) this.note(fault);
    return isStruck;
  }
}
