# yaml-language-server: $schema=../../pipelines/pipeline.schema.json
# Trainers and servers share this file. Its variables come from kustomization.yaml and the secret.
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
# The default counts the node's cores, and not the pod's share of them.
training: { workers: 2 }
shards:
  addresses: ${FRESHET_SHARDS}
  token: ${FRESHET_SHARD_TOKEN}
# For each shard. Its pod needs room besides, for a checkpoint under way and for Node itself.
memory: { max: 1GB }
serving:
  token: ${FRESHET_API_TOKEN}
http:
  listen: ${FRESHET_HOST}:8080
grpc:
  listen: ${FRESHET_HOST}:8081
admin:
  listen: ${FRESHET_HOST}:9464
