# yaml-language-server: $schema=pipeline.schema.json
# Boosted trees, refitted on the latest impressions of a topic. To try it: `npm run kafka`, and then
#   freshet produce --simulate --pipeline pipelines/trees.yaml --rate 5000
name: trees
source:
  kafka:
    brokers: ${KAFKA_BROKERS:-127.0.0.1:9092}
    topic: impressions
input:
  label: click
model: { type: gbdt, rounds: 50, depth: 5 }
refit: { every: 5m, windowExamples: 500000 }
state: { dir: state/trees }
publish: { file: trees.model }
