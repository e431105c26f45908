# yaml-language-server: $schema=pipeline.schema.json
# Keeps an exact sparse model of the latest million impressions. See docs/darlin.md.
name: clicks-refit
source:
  kafka:
    brokers: ${KAFKA_BROKERS:-127.0.0.1:9092}
    topic: impressions
input:
  label: click
model:
  type: darlin
  l1: 4
refit:
  every: 5m
  windowExamples: 1000000
state:
  dir: state/clicks-refit
publish:
  file: state/clicks-refit.model
