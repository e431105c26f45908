# yaml-language-server: $schema=pipeline.schema.json
# A model of your own: the multilayer perceptron of perceptron.mjs, on simulated clicks. For other data:
#   freshet train data.csv --pipeline pipelines/perceptron.yaml --label kind --loss softmax --epochs 10
name: perceptron
source:
  simulate: { examples: 200000, cardinality: 1000, interactions: 1.5 }
model:
  module: perceptron.mjs
  options: { hidden: 32, rate: 0.005, warmUp: 1000, halfLife: 600, gain: 16 }
training:
  batchSize: 64
  # Adam takes a full step however few rows a batch has.
  slowStart: false
