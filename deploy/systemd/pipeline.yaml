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
# For commands such as seek, which find the state through this file. systemd sets the variable.
state:
  dir: ${STATE_DIRECTORY}
memory: { max: 1GB }
http:
  listen: ${FRESHET_LISTEN}
