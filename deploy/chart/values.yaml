# docs/deploy.md shows how to use these.

image:
  # No image is published. Build deploy/Dockerfile, and push it to your registry.
  repository: freshet
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The pipeline file, as docs/pipeline.md describes it. The chart adds the addresses, the tokens and state.dir. Its name is
# the release's unless you give one. Write a password as ${NAME}, and set that variable from a secret in `env`.
pipeline:
  source:
    kafka:
      brokers: [kafka.kafka:9092]
      topic: impressions
  training:
    # Freshet's own default counts the node's cores, and not the pod's share of them.
    workers: 2

# Text files to put beside the pipeline file, such as a schema or a module, by name.
files: {}

secret:
  # A secret of your own, with the keys shard-token, api-token and admin-token. Without one, the chart makes random tokens
  # and keeps them across upgrades. Give one if you use "helm template", which would make new ones each time.
  existingName: ""
  # With false, admin-token is not needed, and whoever may ask for predictions may also give commands.
  separateAdminToken: true

# These four go to trainers and servers, in the form that Kubernetes gives them.
env: []
envFrom: []
volumes: []
volumeMounts: []

serviceAccount:
  # An account of your own for trainers and servers, as for a role that may use S3 (docs/s3.md). They call no Kubernetes API.
  name: ""

trainers:
  # At most as many as the topic has partitions.
  replicas: 2
  resources:
    requests: { cpu: "2", memory: 1Gi }
    limits: { memory: 1Gi }
  # The emptyDir at /tmp, where a label join spills.
  scratch: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

shards:
  # With true, there is one pod: a trainer that holds the model on a volume and answers predictions. It ignores the numbers
  # of replicas, and of this section uses only storage.
  embedded: false
  # It changes only with "freshet reshard".
  count: 2
  # Kubernetes does not let these change after the installation. Resize the claims themselves.
  storage:
    size: 10Gi
    # Default: the cluster's.
    className: ""
  tls:
    # A secret with tls.crt, tls.key and ca.crt turns mutual TLS on. The certificate is used by both sides, and must name
    # the shards' Service, such as freshet-shard.
    secretName: ""
  # Admits only this release's pods.
  networkPolicy: true
  # Unless the pipeline sets memory.max, a shard's table is capped at a share of this limit.
  resources:
    requests: { cpu: "1", memory: 2560Mi }
    limits: { memory: 2560Mi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

servers:
  # With 0, the trainers answer predictions.
  replicas: 2
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 512Mi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# For predictions.
service:
  type: ClusterIP
  annotations: {}

# Both need the Prometheus Operator.
monitoring:
  serviceMonitor: false
  # The rules of deploy/alerts.yml. They cover every pipeline, so turn them on in one release only.
  alerts: false
  interval: 15s
  # Whatever your Prometheus selects monitors and rules by.
  labels: {}
