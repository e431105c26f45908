{{- $name := include "freshet.name" . -}}
{{- $monitoring := .Values.monitoring -}}
{{- $labels := merge (dict "app.kubernetes.io/name" $name) $monitoring.labels -}}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: {{ $name }} }
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [trainer, server] }
  endpoints:
    - port: admin
      path: /metrics
      interval: {{ $monitoring.interval }}
      # The alerts know the job by this name.
      relabelings:
        - { action: replace, targetLabel: job, replacement: freshet }
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  {{- $rules := .Files.Get "alerts.yml" | fromYaml }}
  groups:
    {{- required "The chart's alerts.yml must be a link to deploy/alerts.yml, or a copy of it." $rules.groups | toYaml | nindent 4 }}
{{- end }}
