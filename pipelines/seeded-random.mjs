/** Random draws for the simulators. A linear congruential generator makes a seed always give the same data. */
export function seededRandom(seed) {
  let state = seed >>> 0;

  function random() {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return (state + 0.5) / 2 ** 32;
  }

  const below = (count) => Math.floor(random() * count);
  const anyOf = (items) => items[below(items.length)];
  const normal = () => Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
  return { random, below, anyOf, normal };
}
