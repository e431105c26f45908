# yaml-language-server: $schema=../../pipelines/pipeline.schema.json
# Trainers and the server share this file. compose.yaml sets its variables.
name: clicks
source:
  kafka:
    brokers: ${KAFKA_BROKERS}
    topic: impressions
input:
  label: click
  crosses: [[f1, f2], [f3, f4]]
  deadLetters: { topic: impressions-rejected }
training: { workers: 1 }
shards:
  addresses: ${FRESHET_SHARDS}
  token: ${FRESHET_SHARD_TOKEN}
state: { every: 10s }
evaluation: { by: f1, maxValues: 8 }
memory: { max: 256MB }
serving:
  token: ${FRESHET_API_TOKEN}
http:
  listen: ${FRESHET_HOST}:8080
grpc:
  listen: ${FRESHET_HOST}:8081
admin:
  listen: ${FRESHET_HOST}:9464
