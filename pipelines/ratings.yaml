# yaml-language-server: $schema=pipeline.schema.json
# Completes a matrix from a topic of records such as {"user": "ann", "item": "heat", "rating": 4.5}. See docs/nomad.md.
name: ratings
source:
  kafka:
    brokers: ${KAFKA_BROKERS:-127.0.0.1:9092}
    topic: ratings
model: { type: nomad, rank: 100 }
ratings: { window: 1000000 }
state: { dir: state/ratings }
# For a second process, start both with this file, and the second with PEER=1.
# peers: { addresses: "127.0.0.1:7100,127.0.0.1:7101", index: "${PEER:-0}" }
