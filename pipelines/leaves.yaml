# yaml-language-server: $schema=pipeline.schema.json
# An online linear model that also has the leaves of some trees as features. Make trees.model first, with trees.yaml or
#   freshet train fixtures/clicks.csv --label click --model gbdt --set model.depth=4 --out pipelines/trees.model
name: leaves
source:
  kafka:
    brokers: ${KAFKA_BROKERS:-127.0.0.1:9092}
    topic: impressions
input:
  label: click
model: { leaves: trees.model }
shards: 2
state: { dir: state/leaves }
memory: { max: 1GB }
http: { listen: 127.0.0.1:9465 }
