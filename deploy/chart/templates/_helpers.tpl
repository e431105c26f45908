{{/* The start of every name. It leaves room for "-shard", and for the hash that a StatefulSet adds in a label. */}}
{{- define "freshet.name" -}}
{{- $name := ternary .Release.Name (printf "%s-freshet" .Release.Name) (contains "freshet" .Release.Name) -}}
{{- if gt (len $name) 46 -}}
{{- fail (printf "The name %s is longer than 46 characters. Give the release a shorter name." $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/*
The labels of a component, given as (list $ "shard"). They are its selector too, which Kubernetes never lets change. So the
name tells releases apart, and a release named freshet can take over what deploy/kubernetes has made.
*/}}
{{- define "freshet.labels" -}}
{ app.kubernetes.io/name: {{ include "freshet.name" (first .) }}, app.kubernetes.io/component: {{ last . }} }
{{- end -}}

{{/* The name and labels of a component's objects, given as (list $ "shard"). */}}
{{- define "freshet.metadata" -}}
name: {{ include "freshet.name" (first .) }}-{{ last . }}
labels: {{ include "freshet.labels" . }}
{{- end -}}

{{- define "freshet.secretName" -}}
{{- .Values.secret.existingName | default (include "freshet.name" .) -}}
{{- end -}}

{{/* The component that answers predictions. */}}
{{- define "freshet.predictor" -}}
{{- ternary "trainer" "server" (or .Values.shards.embedded (eq (int .Values.servers.replicas) 0)) -}}
{{- end -}}

{{/* The secret for TLS to shard processes, or nothing. */}}
{{- define "freshet.shardTls" -}}
{{- if not .Values.shards.embedded }}{{ .Values.shards.tls.secretName }}{{ end -}}
{{- end -}}

{{- define "freshet.claimSpec" -}}
accessModes: [ReadWriteOnce]
{{- with .className }}
storageClassName: {{ quote . }}
{{- end }}
resources:
  requests: { storage: {{ .size }} }
{{- end -}}

{{/* A component's disruption budget, given as (list $ "shard"). */}}
{{- define "freshet.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "freshet.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "freshet.labels" . }}
{{- end -}}

{{/* The Service of a component's admin ports, given as (list $ "trainer"). */}}
{{- define "freshet.adminService" -}}
# For Prometheus and operators, who must reach the pods that are not ready too.
apiVersion: v1
kind: Service
metadata:
  {{- include "freshet.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ include "freshet.labels" . }}
  ports:
    - { name: admin, port: 9464, targetPort: admin }
{{- end -}}

{{/* Fails if a password or a token is written out in some settings, given as (list PATH SETTINGS). */}}
{{- define "freshet.refuseSecrets" -}}
{{- $path := first . -}}
{{- range $key, $value := last . -}}
{{- $place := printf "%s.%s" $path $key -}}
{{- if kindIs "map" $value -}}
{{- include "freshet.refuseSecrets" (list $place $value) -}}
{{- else if and (regexMatch `\.(sasl|registry)\.(password|token|clientSecret)$` $place) (not (contains "${" (toString $value))) -}}
{{- fail (printf "%s would be stored in a ConfigMap. Write it as ${NAME}, and set NAME from a secret in env." $place) -}}
{{- end -}}
{{- end -}}
{{- end -}}
