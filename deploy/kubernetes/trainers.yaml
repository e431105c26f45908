apiVersion: apps/v1
kind: Deployment
metadata:
  name: freshet-trainer
spec:
  # At most as many as the topic has partitions.
  replicas: 2
  # Shards take their settings from the trainer that connected last, so old and new ones must not run together.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/component: trainer }
  template:
    metadata:
      labels: { app.kubernetes.io/component: trainer }
    spec:
      # A clean stop may take two minutes.
      terminationGracePeriodSeconds: 130
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/component: trainer }
      containers:
        - name: trainer
          image: freshet
          args: [run, /etc/freshet/pipeline.yaml]
          envFrom:
            - configMapRef: { name: freshet-addresses }
          env:
            - name: FRESHET_SHARD_TOKEN
              valueFrom:
                secretKeyRef: { name: freshet, key: shard-token }
            - name: FRESHET_API_TOKEN
              valueFrom:
                secretKeyRef: { name: freshet, key: api-token }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: grpc, containerPort: 8081 }
            - { name: admin, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 150
          # A restart would not bring back a shard or the broker, so only readiness depends on them.
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: pipeline, mountPath: /etc/freshet, readOnly: true }
      volumes:
        - name: pipeline
          configMap: { name: freshet-pipeline }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: freshet-trainer
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/component: trainer }
---
# For Prometheus, which must see the pods that are not ready too.
apiVersion: v1
kind: Service
metadata:
  name: freshet-trainer
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/component: trainer }
  ports:
    - { name: admin, port: 9464, targetPort: admin }
