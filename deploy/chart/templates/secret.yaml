{{- if not .Values.secret.existingName -}}
{{- $name := include "freshet.name" . -}}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{ include "freshet.labels" (list . "tokens") }}
data:
  {{- range list "shard-token" "api-token" "admin-token" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
