{{- $trainer := list . "trainer" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "freshet.metadata" $trainer | nindent 2 }}
spec:
  {{- if .Values.shards.embedded }}
  # A second trainer would have a model of its own, and is refused.
  replicas: 1
  {{- else }}
  # At most as many as the topic has partitions.
  replicas: {{ .Values.trainers.replicas }}
  {{- end }}
  # Shards take their settings from the trainer that connected last, so old and new ones must not run together.
  strategy: { type: Recreate }
  selector:
    matchLabels: {{ include "freshet.labels" $trainer }}
  template:
    {{- include "freshet.pipelinePod" $trainer | nindent 4 }}
---
{{ include "freshet.budget" $trainer }}
---
{{ include "freshet.adminService" $trainer }}
{{- if .Values.shards.embedded }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "freshet.metadata" (list . "state") | nindent 2 }}
  # The model outlives the release, as it does on the claims of shard processes.
  annotations: { helm.sh/resource-policy: keep }
spec:
  {{- include "freshet.claimSpec" .Values.shards.storage | nindent 2 }}
{{- end }}
