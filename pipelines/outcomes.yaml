# yaml-language-server: $schema=pipeline.schema.json
# Impressions on one topic, and their clicks on another. The topics may be partitioned in any way.
# docs/outcomes.md says how to try it.
name: late-clicks
source:
  kafka:
    brokers: ${KAFKA_BROKERS:-127.0.0.1:9092}
    topic: shown
input:
  ignore: [ts]
outcomes:
  source: { kafka: { topic: clicked } }
  key: id
  time: ts
  wait: 10m
  grace: 10s
  maxFuture: 5m
state: { dir: state/late-clicks }
