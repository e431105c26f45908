# docs/deploy.md says what to set, and how to create the secret "freshet".
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: freshet
labels:
  - pairs: { app.kubernetes.io/name: freshet }
    includeSelectors: true
resources: [shards.yaml, trainers.yaml, servers.yaml]
images:
  - { name: freshet, newName: freshet, newTag: 0.1.0 }
# Their names end in a hash of their content, so a change restarts the pods that use them.
configMapGenerator:
  - name: freshet-pipeline
    files: [pipeline.yaml]
  - name: freshet-addresses
    literals:
      - KAFKA_BROKERS=kafka.kafka:9092
      - KAFKA_TOPIC=impressions
      - KAFKA_GROUP=freshet-clicks
      - FRESHET_SHARDS=freshet-shard-0.freshet-shard:7001,freshet-shard-1.freshet-shard:7001
      - FRESHET_HOST=0.0.0.0
