{{/* What every pod's spec has, given as (list $ "shard"). */}}
{{- define "freshet.pod" -}}
{{- $root := first . -}}
{{- $own := get $root.Values (printf "%ss" (last .)) -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  seccompProfile: { type: RuntimeDefault }
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{ include "freshet.labels" . }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" }}
{{- with get $own $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{/* What every container has, given as (list $ "shard"). */}}
{{- define "freshet.container" -}}
{{- $root := first . -}}
{{- $image := $root.Values.image -}}
image: {{ $image.repository }}:{{ $image.tag | default $root.Chart.AppVersion }}
imagePullPolicy: {{ $image.pullPolicy }}
resources:
  {{- toYaml (get $root.Values (printf "%ss" (last .))).resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}

{{/* A token's variable, given as (list $ "shard"). */}}
{{- define "freshet.token" -}}
- name: FRESHET_{{ upper (last .) }}_TOKEN
  valueFrom:
    secretKeyRef: { name: {{ include "freshet.secretName" (first .) }}, key: {{ last . }}-token }
{{- end -}}

{{/* The pod template of the processes that read the pipeline file, given as (list $ "trainer") or (list $ "server"). */}}
{{- define "freshet.pipelinePod" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
{{- $component := last . -}}
{{- $name := include "freshet.name" $root -}}
{{- $isTrainer := eq $component "trainer" -}}
{{- $getsRequests := eq $component (include "freshet.predictor" $root) -}}
{{- $shardTls := include "freshet.shardTls" $root -}}
metadata:
  labels: {{ include "freshet.labels" . }}
  annotations:
    checksum/config: {{ include (print $root.Template.BasePath "/config.yaml") $root | sha256sum | quote }}
    {{- with (get $values (printf "%ss" $component)).podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- if $isTrainer }}
  # A clean stop may take two minutes.
  terminationGracePeriodSeconds: 130
  {{- end }}
  {{- with $values.serviceAccount.name }}
  serviceAccountName: {{ quote . }}
  {{- end }}
  {{- include "freshet.pod" . | nindent 2 }}
  containers:
    - name: {{ $component }}
      args: [{{ ternary "run" "serve" $isTrainer }}, /etc/freshet/pipeline.yaml]
      {{- include "freshet.container" . | nindent 6 }}
      envFrom:
        - configMapRef: { name: {{ $name }}-addresses }
        {{- with $values.envFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      env:
        {{- if not $values.shards.embedded }}
        {{- include "freshet.token" (list $root "shard") | nindent 8 }}
        {{- end }}
        {{- include "freshet.token" (list $root "api") | nindent 8 }}
        {{- if $values.secret.separateAdminToken }}
        {{- include "freshet.token" (list $root "admin") | nindent 8 }}
        {{- end }}
        {{- with $values.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      ports:
        - { name: http, containerPort: 8080 }
        - { name: grpc, containerPort: 8081 }
        - { name: admin, containerPort: 9464 }
      startupProbe:
        httpGet: { path: /healthz, port: admin }
        periodSeconds: 2
        failureThreshold: 300
      # A restart would not bring back a shard or the broker, so only readiness depends on them.
      livenessProbe:
        httpGet: { path: /healthz, port: admin }
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        {{- if $getsRequests }}
        # It gets requests for as long as it can answer them, even while nothing is learned.
        httpGet: { path: "/readyz?only=serving", port: admin }
        {{- else }}
        httpGet: { path: /readyz, port: admin }
        {{- end }}
        periodSeconds: 5
        timeoutSeconds: 5
      {{- if $getsRequests }}
      # Requests go on arriving until every node has heard that the pod is leaving.
      lifecycle:
        preStop:
          sleep: { seconds: 5 }
      {{- end }}
      volumeMounts:
        - { name: pipeline, mountPath: /etc/freshet, readOnly: true }
        {{- if $isTrainer }}
        - { name: scratch, mountPath: /tmp }
        {{- end }}
        {{- if $values.shards.embedded }}
        - { name: state, mountPath: /var/lib/freshet }
        {{- end }}
        {{- if $shardTls }}
        - { name: shard-tls, mountPath: /etc/freshet-shard-tls, readOnly: true }
        {{- end }}
        {{- with $values.volumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: pipeline
      configMap: { name: {{ $name }}-pipeline }
    {{- if $isTrainer }}
    - name: scratch
      emptyDir: {{ toJson $values.trainers.scratch }}
    {{- end }}
    {{- if $values.shards.embedded }}
    - name: state
      persistentVolumeClaim: { claimName: {{ $name }}-state }
    {{- end }}
    {{- with $shardTls }}
    - name: shard-tls
      secret: { secretName: {{ quote . }} }
    {{- end }}
    {{- with $values.volumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}
