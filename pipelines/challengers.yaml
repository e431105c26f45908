# yaml-language-server: $schema=pipeline.schema.json
# Four models learn from one stream of simulated clicks. The first whose lead is significant becomes the champion.
name: clicks
source:
  simulate: { rate: 10000, fields: 6, cardinality: 1000, interactions: 1 }
model: { name: baseline }
challengers:
  crossed:
    input: { crosses: [[f1, f2], [f3, f4]] }
  factors:
    model: { type: fm, rank: 4 }
  slow:
    model: { optimizer: { learningRate: 0.02 } }
promotion: { automatic: true }
