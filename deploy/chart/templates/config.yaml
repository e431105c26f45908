{{- $name := include "freshet.name" . -}}
{{- $pipeline := merge (deepCopy .Values.pipeline) (dict "name" .Release.Name) -}}

{{- /* The settings that must agree with the pods. A value of the user's own would be lost, so it is refused. */ -}}
{{- $wiring := dict
  "http" (dict "listen" "${FRESHET_HOST}:8080")
  "grpc" (dict "listen" "${FRESHET_HOST}:8081")
  "admin" (dict "listen" "${FRESHET_HOST}:9464")
  "serving" (dict "token" "${FRESHET_API_TOKEN}")
-}}
{{- if .Values.secret.separateAdminToken -}}
{{- $_ := set $wiring.admin "token" "${FRESHET_ADMIN_TOKEN}" -}}
{{- end -}}
{{- if dig "serving" "tls" false $pipeline -}}
{{- /* Probes and Prometheus speak plain HTTP. */ -}}
{{- $_ := set $wiring.admin "tls" false -}}
{{- end -}}
{{- if .Values.shards.embedded -}}
{{- $_ := set $wiring "state" (dict "dir" "${FRESHET_STATE}") -}}
{{- else -}}
{{- $_ := set $wiring "shards" (dict "addresses" "${FRESHET_SHARDS}" "token" "${FRESHET_SHARD_TOKEN}") -}}
{{- end -}}
{{- if include "freshet.shardTls" . -}}
{{- $_ := set $wiring.shards "tls" (dict
  "ca" "${FRESHET_SHARD_TLS}/ca.crt"
  "cert" "${FRESHET_SHARD_TLS}/tls.crt"
  "key" "${FRESHET_SHARD_TLS}/tls.key"
  "serverName" (printf "%s-shard" $name)
) -}}
{{- end -}}
{{- range $section, $settings := $wiring -}}
{{- $given := get $pipeline $section | default dict -}}
{{- range $key, $value := $settings -}}
{{- if hasKey $given $key -}}
{{- fail (printf "pipeline.%s.%s is set by the chart. Leave it out." $section $key) -}}
{{- end -}}
{{- $_ := set $given $key $value -}}
{{- end -}}
{{- $_ := set $pipeline $section $given -}}
{{- end -}}

{{- /* These trainers have no volume of their own. A hold that went with its pod would let a ruined model be served. */ -}}
{{- $limits := pick ($pipeline.guard | default dict) "maxLoss" "maxLossRise" "maxCalibration" "maxRateChange" -}}
{{- if and $limits (not (dig "guard" "dir" "" $pipeline)) (not (dig "state" "dir" "" $pipeline)) -}}
{{- fail "pipeline.guard must keep its hold on a volume. Set shards.embedded, or mount one and set pipeline.state.dir to it." -}}
{{- end -}}

{{- /* A ConfigMap is no place for a secret. */ -}}
{{- include "freshet.refuseSecrets" (list "pipeline" .Values.pipeline) -}}

{{- $addresses := list -}}
{{- range until (int .Values.shards.count) -}}
{{- $addresses = append $addresses (printf "%s-shard-%d.%s-shard:7001" $name . $name) -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "freshet.metadata" (list . "pipeline") | nindent 2 }}
data:
  {{- merge (dict "pipeline.yaml" (toYaml $pipeline)) .Values.files | toYaml | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "freshet.metadata" (list . "addresses") | nindent 2 }}
data:
  FRESHET_HOST: 0.0.0.0
  {{- if .Values.shards.embedded }}
  FRESHET_STATE: /var/lib/freshet
  {{- else }}
  FRESHET_SHARDS: {{ join "," $addresses }}
  {{- end }}
  {{- if include "freshet.shardTls" . }}
  FRESHET_SHARD_TLS: /etc/freshet-shard-tls
  {{- end }}
