/** Park and Miller's generator, for test data that is the same on every run. */
export function seededRandom(seed) {
  let state = (seed * 7919) % 2147483647;
  return () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
}

/** By ranks, with ties sharing theirs (Mann and Whitney). */
export function exactAuc(scores, labels) {
  const order = Uint32Array.from(scores, (_, row) => row).sort((a, b) => scores[a] - scores[b]);
  let positives = 0;
  let rankSum = 0;
  for (let first = 0, end = 0; first < order.length; first = end) {
    while (end < order.length && scores[order[end]] === scores[order[first]]) end++;
    for (let at = first; at < end; at++) {
      positives += labels[order[at]];
      rankSum += (labels[order[at]] * (first + end + 1)) / 2;
    }
  }
  return (rankSum - (positives * (positives + 1)) / 2) / (positives * (order.length - positives));
}
