// When the chaos test's faults strike. A round is one fault, or two that overlap.
import { canOverlap } from './faults.js';

/** Every kind of fault, with one more killed shard so that both the files and the topic are replayed. */
export const SHORT_SCHEDULE = {
  files: [['cut the connections to a shard', 'kill a shard']],
  waiting: [],
  handover: ['kill a trainer', 'cut the connections to the broker'],
  topic: [
    ['kill a shard', 'stall the connections to the broker'],
    ['freeze a trainer', 'stall the connections to a shard'],
    ['kill the broker', 'silence the connections to a shard'],
  ],
};

const LONG_PLAN = {
  'kill a trainer': 18,
  'freeze a trainer': 8,
  'kill a shard': 22,
  'kill the broker': 2,
  'stall the connections to a shard': 10,
  'cut the connections to a shard': 12,
  'silence the connections to a shard': 8,
  'stall the connections to the broker': 10,
  'cut the connections to the broker': 10,
};

/** The long plan's faults in a random order, in pairs where they can overlap. */
export function longSchedule(random) {
  const left = Object.entries(LONG_PLAN).flatMap(([name, times]) => Array(times).fill(name));
  const draw = () => left.splice(Math.floor(left.length * random()), 1)[0];
  const rounds = [];
  while (left.length > 0) {
    const first = draw();
    const second = draw();
    if (canOverlap(first, second)) rounds.push([first, second]);
    else rounds.push([first], [second]);
  }
  return { files: rounds.splice(0, 6), waiting: rounds.splice(0, 2), handover: rounds.shift(), topic: rounds };
}
