// A multilayer perceptron, as an example of a model of your own. docs/models.md describes each export.
//
//   features ──one vector a key──▶ first layer ──dense──▶ second layer ──dense──▶ outputs

export const name = 'perceptron';

/** A layer's weights start at a size that keeps its activations as large as its inputs (He et al., 2015). */
const layer = (inputs, outputs) => ({ shape: [outputs, inputs], spread: Math.sqrt(2 / inputs) });

/** Scales the features. Adam moves every weight by about its rate, and a row sums dozens, so without a warm-up it is small. */
const gainOf = ({ gain = 1 / 8 }) => gain;

export function tensors({ options, outputs }) {
  const { hidden = 64 } = options;
  return {
    sparse: { size: hidden, spread: 0.0375 / gainOf(options) },
    dense: {
      middle: layer(hidden, hidden),
      middleBias: { shape: [hidden] },
      last: layer(hidden, outputs),
      lastBias: { shape: [outputs] },
    },
  };
}

function addScaled(sum, to, vector, from, length, scale) {
  if (scale !== 0) for (let at = 0; at < length; at++) sum[to + at] += scale * vector[from + at];
}

function affine(matrix, bias, input) {
  const output = bias.slice();
  for (let unit = 0; unit < output.length; unit++) {
    let sum = 0;
    for (let at = 0; at < input.length; at++) sum += matrix[unit * input.length + at] * input[at];
    output[unit] += sum;
  }
  return output;
}

function rectify(units) {
  for (let at = 0; at < units.length; at++) if (units[at] < 0) units[at] = 0;
  return units;
}

function forward({ dense, sparse, options }, { keys, values }) {
  const gain = gainOf(options);
  const first = new Float32Array(dense.middleBias.length);
  for (let at = 0; at < keys.length; at++) addScaled(first, 0, sparse[keys[at]], 0, first.length, values[at] * gain);
  const second = rectify(affine(dense.middle, dense.middleBias, rectify(first)));
  return { first, second, outputs: affine(dense.last, dense.lastBias, second) };
}

export const predict = (model, row) => forward(model, row).outputs;

/** The derivatives of a row's loss by its outputs. */
function errorsOf(loss, outputs, label) {
  if (loss === 'squared') return [outputs[0] - label];
  if (loss === 'logistic') return [1 / (1 + Math.exp(-outputs[0])) - label];
  if (loss !== 'softmax') throw new Error(`the perceptron has no ${loss} loss`);
  const largest = Math.max(...outputs);
  const odds = outputs.map((output) => Math.exp(output - largest));
  const total = odds.reduce((sum, one) => sum + one);
  return odds.map((one, at) => one / total - (at === label ? 1 : 0));
}

/** Adds a layer's gradients, and returns the errors of its rectified inputs. */
function backward(matrix, matrixGradient, biasGradient, input, errors) {
  const { length } = input;
  const earlier = new Float32Array(length);
  for (let unit = 0; unit < errors.length; unit++) {
    biasGradient[unit] += errors[unit];
    addScaled(matrixGradient, unit * length, input, 0, length, errors[unit]);
    addScaled(earlier, 0, matrix, unit * length, length, errors[unit]);
  }
  for (let at = 0; at < length; at++) if (input[at] === 0) earlier[at] = 0;
  return earlier;
}

export function gradient(model, rows, { dense, sparse }) {
  for (const row of rows) {
    const { first, second, outputs } = forward(model, row);
    const errors = Float32Array.from(errorsOf(model.loss, outputs, row.label), (error) => row.weight * error);
    const ofSecond = backward(model.dense.last, dense.last, dense.lastBias, second, errors);
    const ofFirst = backward(model.dense.middle, dense.middle, dense.middleBias, first, ofSecond);
    for (let at = 0; at < row.keys.length; at++)
      addScaled(sparse[row.keys[at]], 0, ofFirst, 0, ofFirst.length, row.values[at] * gainOf(model.options));
  }
}

/** Adam (Kingma and Ba, 2015) keeps the mean gradient and the mean square for each weight. */
export const stateSize = 2;

export function update(
  weights,
  gradients,
  state,
  { updates, options: { rate = 0.005, warmUp = 1, halfLife = Infinity } },
) {
  // `updates` are a key's own, so a warm-up keeps rare keys from memorising their rows. The floor lets a stream be followed.
  const current = rate * Math.min(1, updates / warmUp) * Math.max(0.1, 0.5 ** (updates / halfLife));
  const step = (current * Math.sqrt(1 - 0.999 ** updates)) / (1 - 0.9 ** updates);
  for (let at = 0; at < weights.length; at++) {
    state[2 * at] += 0.1 * (gradients[at] - state[2 * at]);
    state[2 * at + 1] += 0.001 * (gradients[at] ** 2 - state[2 * at + 1]);
    weights[at] -= (step * state[2 * at]) / (Math.sqrt(state[2 * at + 1]) + 1e-8);
  }
}

/** A share near 0 means that the rate has killed the units. */
export function validate(model, rows) {
  let active = 0;
  for (const row of rows) for (const unit of forward(model, row).second) active += unit > 0 ? 1 : 0;
  return { activeUnits: active / rows.length / model.dense.middleBias.length };
}
