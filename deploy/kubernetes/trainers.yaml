# Generated from deploy/chart by "npm run manifests". Change it with a patch in kustomization.yaml.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: freshet-trainer
  labels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: trainer }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: trainer }
---
# For Prometheus and operators, who must reach the pods that are not ready too.
apiVersion: v1
kind: Service
metadata:
  name: freshet-trainer
  labels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: trainer }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: trainer }
  ports:
    - { name: admin, port: 9464, targetPort: admin }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: freshet-trainer
  labels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: trainer }
spec:
  # At most as many as the topic has partitions.
  replicas: 2
  # Shards take their settings from the trainer that connected last, so old and new ones must not run together.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: trainer }
  template:
    metadata:
      labels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: trainer }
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
            matchLabels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: trainer }
      containers:
        - name: trainer
          args: [run, /etc/freshet/pipeline.yaml]
          image: freshet:0.1.0
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: "2"
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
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
            failureThreshold: 300
          # A restart would not bring back a shard or the broker, so only readiness depends on them.
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - { name: pipeline, mountPath: /etc/freshet, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: pipeline
          configMap: { name: freshet-pipeline }
        - name: scratch
          emptyDir: {}
