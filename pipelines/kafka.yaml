# yaml-language-server: $schema=pipeline.schema.json
# JSON impressions from a topic, with checkpoints. To try it: `npm run kafka`, and then
#   freshet produce --simulate --pipeline pipelines/kafka.yaml --partitions 4 --rate 5000
name: clicks
source:
  kafka:
    brokers: ${KAFKA_BROKERS:-127.0.0.1:9092}
    topic: impressions
input:
  label: click
  deadLetters: { topic: impressions-rejected }
shards: 2
state: { dir: state/clicks }
memory: { max: 1GB }
