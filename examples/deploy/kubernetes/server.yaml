# One server with its own disk. It needs the Secret "penstock", with the keys
# ops, shop and metrics; see docs/guides/operations.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: penstock
data:
  penstock.yaml: |
    policies:
      api:
        limits:
          - {name: rate, algorithm: token_bucket, limit: 20, period: 1s, burst: 40}
    access_keys:
      - {name: ops, role: admin, secret_file: /etc/penstock-keys/ops}
      - {name: shop, role: app, secret_file: /etc/penstock-keys/shop}
      - {name: metrics, role: read, secret_file: /etc/penstock-keys/metrics}
---
apiVersion: v1
kind: Service
metadata:
  name: penstock
spec:
  selector: {app: penstock}
  ports:
    - {name: resp, port: 6379}
    - {name: http, port: 8379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: penstock
spec:
  serviceName: penstock
  replicas: 1 # a second would have records and counters of its own
  selector:
    matchLabels: {app: penstock}
  template:
    metadata:
      labels: {app: penstock}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set PENSTOCK_* variables
      terminationGracePeriodSeconds: 100 # a stop waits up to 80 s for requests under way
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: penstock
          image: penstock:dev # the one that you built and pushed
          args:
            - serve
            - --resp=:6379
            - --http=:8379
            - --data=/data/penstock-data
            - --config=/etc/penstock/penstock.yaml
            - --max-memory=512MiB
          ports:
            - {name: resp, containerPort: 6379}
            - {name: http, containerPort: 8379}
          # The ports open only once recovery is done.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # Not /readyz: with a full disk the only server can still replay and
          # limit, and should stay in the Service. Alert on its metrics instead.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1536Mi}
            limits: {memory: 1536Mi} # --max-memory bounds keys and values, not the process
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: spill, mountPath: /tmp} # for large bodies
            - {name: config, mountPath: /etc/penstock, readOnly: true}
            - {name: keys, mountPath: /etc/penstock-keys, readOnly: true}
      volumes:
        - {name: spill, emptyDir: {}}
        - {name: config, configMap: {name: penstock}}
        - {name: keys, secret: {secretName: penstock}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
