# yaml-language-server: $schema=../../pipelines/pipeline.schema.json
# freshet.service sets these variables, and /etc/freshet/environment overrides them.
name: clicks
source:
  kafka:
    brokers: ${KAFKA_BROKERS}
    topic: ${KAFKA_TOPIC}
    group: ${KAFKA_GROUP}
input:
  label: click
  deadLetters:
    topic: ${KAFKA_TOPIC}-rejected
memory: { max: 1GB }
http:
  listen: ${FRESHET_LISTEN}
