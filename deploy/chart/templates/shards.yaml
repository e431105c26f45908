{{- $name := include "freshet.name" . -}}
{{- $shards := .Values.shards -}}
{{- $running := lookup "apps/v1" "StatefulSet" .Release.Namespace (printf "%s-shard" $name) | dig "spec" "replicas" 0 | int -}}
{{- if and $running (or $shards.embedded (ne $running (int $shards.count))) -}}
{{- fail (printf "The model is divided among %d running shards, and these values would leave it behind. Keep shards.count and shards.embedded as they were, or reshard as docs/deploy.md describes." $running) -}}
{{- end -}}
{{- if not $shards.embedded -}}
{{- $trainerVolumes := lookup "apps/v1" "Deployment" .Release.Namespace (printf "%s-trainer" $name) | dig "spec" "template" "spec" "volumes" list -}}
{{- range $trainerVolumes -}}
{{- if eq (dig "persistentVolumeClaim" "claimName" "" .) (printf "%s-state" $name) -}}
{{- fail "The model is in the trainer's embedded shards, and these values would leave it behind. Keep shards.embedded, or reshard as docs/deploy.md describes." -}}
{{- end -}}
{{- end -}}
{{- $shard := list . "shard" -}}
{{- $tls := include "freshet.shardTls" . -}}
{{- /* A model of the user's own may have an update rule, which the shards run. */ -}}
{{- $module := dig "model" "module" "" .Values.pipeline | clean -}}
{{- $hasModule := hasKey .Values.files $module -}}
{{- /* The kubelet's gRPC probes do not speak TLS. */ -}}
{{- $probe := ternary "tcpSocket" "grpc" (ne $tls "") -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "freshet.metadata" $shard | nindent 2 }}
spec:
  # This, --of and FRESHET_SHARDS change together, and only with "freshet reshard".
  replicas: {{ $shards.count }}
  serviceName: {{ $name }}-shard
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{ include "freshet.labels" $shard }}
  template:
    metadata:
      labels: {{ include "freshet.labels" $shard }}
      {{- $annotations := deepCopy ($shards.podAnnotations | default dict) }}
      {{- if $hasModule }}
      {{- $_ := set $annotations "checksum/files" (toJson .Values.files | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      # A clean stop may take two minutes.
      terminationGracePeriodSeconds: 130
      {{- include "freshet.pod" $shard | nindent 6 }}
      containers:
        - name: shard
          args:
            - shard
            - --index=$(INDEX)
            - --of={{ $shards.count }}
            - --listen=0.0.0.0:7001
            - --state=/var/lib/freshet
            {{- if $hasModule }}
            - --module=/etc/freshet/{{ $module }}
            {{- end }}
            {{- if $tls }}
            - --tls-cert=/etc/freshet-shard-tls/tls.crt
            - --tls-key=/etc/freshet-shard-tls/tls.key
            - --tls-ca=/etc/freshet-shard-tls/ca.crt
            {{- end }}
          {{- include "freshet.container" $shard | nindent 10 }}
          env:
            - name: INDEX
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            {{- include "freshet.token" $shard | nindent 12 }}
          ports:
            - { name: grpc, containerPort: 7001 }
          # A shard listens only when it has read its checkpoint.
          startupProbe:
            {{ $probe }}: { port: 7001 }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            {{ $probe }}: { port: 7001 }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            {{ $probe }}: { port: 7001 }
            timeoutSeconds: 5
          volumeMounts:
            - { name: state, mountPath: /var/lib/freshet }
            {{- if $hasModule }}
            - { name: pipeline, mountPath: /etc/freshet, readOnly: true }
            {{- end }}
            {{- if $tls }}
            - { name: shard-tls, mountPath: /etc/freshet-shard-tls, readOnly: true }
            {{- end }}
      {{- if or $hasModule $tls }}
      volumes:
        {{- if $hasModule }}
        - name: pipeline
          configMap: { name: {{ $name }}-pipeline }
        {{- end }}
        {{- with $tls }}
        - name: shard-tls
          secret: { secretName: {{ quote . }} }
        {{- end }}
      {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: state
        labels: { app.kubernetes.io/name: {{ $name }} }
      spec:
        {{- include "freshet.claimSpec" $shards.storage | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "freshet.metadata" $shard | nindent 2 }}
spec:
  clusterIP: None
  # Otherwise the answer "no such name" would be cached while a shard restarts.
  publishNotReadyAddresses: true
  selector: {{ include "freshet.labels" $shard }}
  ports:
    - { name: grpc, port: 7001 }
{{- if $shards.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "freshet.metadata" $shard | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ include "freshet.labels" $shard }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: {{ $name }} }
      ports:
        - port: 7001
{{- end }}
---
# Shards have no replicas: learning and live predictions pause while one is away. This keeps each pause to one shard.
{{ include "freshet.budget" $shard }}
{{- end }}
