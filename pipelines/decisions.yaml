# yaml-language-server: $schema=pipeline.schema.json
# A closed loop: it chooses ads, logs its choices, and learns from their clicks. docs/decisions.md says how to try it.
name: ads
source:
  kafka:
    brokers: ${KAFKA_BROKERS:-127.0.0.1:9092}
    topic: decisions
input:
  crosses: [[interest, topic]]
outcomes:
  source: { kafka: { topic: decision-clicks } }
  key: id
  time: ts
  # The simulated visitors click at once. Real ones need minutes.
  wait: 1s
serving:
  explore: { type: squarecb }
  log: { topic: decisions }
state: { dir: state/ads }
