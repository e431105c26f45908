# Generated from deploy/chart by "npm run manifests". Change it with a patch in kustomization.yaml.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: freshet-server
  labels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: server }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: server }
---
apiVersion: v1
kind: Service
metadata:
  name: freshet
  labels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: predictions }
spec:
  type: ClusterIP
  selector: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: server }
  ports:
    - { name: http, port: 8080, targetPort: http }
    - { name: grpc, port: 8081, targetPort: grpc, appProtocol: kubernetes.io/h2c }
---
# For Prometheus and operators, who must reach the pods that are not ready too.
apiVersion: v1
kind: Service
metadata:
  name: freshet-server
  labels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: server }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: server }
  ports:
    - { name: admin, port: 9464, targetPort: admin }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: freshet-server
  labels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: server }
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: server }
  template:
    metadata:
      labels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: server }
    spec:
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
            matchLabels: { app.kubernetes.io/name: freshet, app.kubernetes.io/component: server }
      containers:
        - name: server
          args: [serve, /etc/freshet/pipeline.yaml]
          image: freshet:0.1.0
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 500m
              memory: 512Mi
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
            # It gets requests for as long as it can answer them, even while nothing is learned.
            httpGet: { path: "/readyz?only=serving", port: admin }
            periodSeconds: 5
            timeoutSeconds: 5
          # Requests go on arriving until every node has heard that the pod is leaving.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          volumeMounts:
            - { name: pipeline, mountPath: /etc/freshet, readOnly: true }
      volumes:
        - name: pipeline
          configMap: { name: freshet-pipeline }
