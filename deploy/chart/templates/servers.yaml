{{- $predictor := list . (include "freshet.predictor" .) -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "freshet.name" . }}
  labels: {{ include "freshet.labels" (list . "predictions") }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{ include "freshet.labels" $predictor }}
  ports:
    - { name: http, port: 8080, targetPort: http }
    {{- if dig "serving" "tls" false .Values.pipeline }}
    - { name: grpc, port: 8081, targetPort: grpc }
    {{- else }}
    - { name: grpc, port: 8081, targetPort: grpc, appProtocol: kubernetes.io/h2c }
    {{- end }}
{{- if eq (last $predictor) "server" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "freshet.metadata" $predictor | nindent 2 }}
spec:
  replicas: {{ .Values.servers.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: {{ include "freshet.labels" $predictor }}
  template:
    {{- include "freshet.pipelinePod" $predictor | nindent 4 }}
---
{{ include "freshet.budget" $predictor }}
---
{{ include "freshet.adminService" $predictor }}
{{- end }}
