# Generated from deploy/chart by "npm run manifests". Change it with a patch in kustomization.yaml.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: freshet-shard
  labels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: shard }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: shard }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: freshet }
      ports:
        - port: 7001
---
# Shards have no replicas: learning and live predictions pause while one is away. This keeps each pause to one shard.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: freshet-shard
  labels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: shard }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: shard }
---
apiVersion: v1
kind: Service
metadata:
  name: freshet-shard
  labels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: shard }
spec:
  clusterIP: None
  # Otherwise the answer "no such name" would be cached while a shard restarts.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: shard }
  ports:
    - { name: grpc, port: 7001 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: freshet-shard
  labels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: shard }
spec:
  # This, --of and FRESHET_SHARDS change together, and only with "freshet reshard".
  replicas: 2
  serviceName: freshet-shard
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: shard }
  template:
    metadata:
      labels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: shard }
    spec:
      # A clean stop may take two minutes.
      terminationGracePeriodSeconds: 130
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
            matchLabels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: shard }
      containers:
        - name: shard
          args:
            - shard
            - --index=$(INDEX)
            - --of=2
            - --listen=0.0.0.0:7001
            - --state=/var/lib/freshet
          image: freshet:0.1.0
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 2560Mi
            requests:
              cpu: "1"
              memory: 2560Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          env:
            - name: INDEX
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            - name: FRESHET_SHARD_TOKEN
              valueFrom:
                secretKeyRef: { name: freshet, key: shard-token }
          ports:
            - { name: grpc, containerPort: 7001 }
          # A shard listens only when it has read its checkpoint.
          startupProbe:
            grpc: { port: 7001 }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            grpc: { port: 7001 }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            grpc: { port: 7001 }
            timeoutSeconds: 5
          volumeMounts:
            - { name: state, mountPath: /var/lib/freshet }
  volumeClaimTemplates:
    - metadata:
        name: state
        labels: { app.kubernetes.io/name: freshet }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
