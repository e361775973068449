# A service in any language, with the proxy in each of its pods. The proxies
# share their state through the server of server.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-routes
data:
  penstock.yaml: |
    # Where the ingress runs. It tells the client's address and scheme, which are
    # believed from these networks only. Narrow them to the network of your pods.
    trusted_proxies: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, "fc00::/7"]
    routes:
      - path: /orders/*
        methods: [POST]
        tenant: {header: X-Tenant-Id, required: true} # as verified and set by the ingress
        caller: {header: X-User-Id}
        limit: {policy: api, external: true}
        idempotency: {required: true}
      - path: /catalog/*
        tenant: {header: X-Tenant-Id} # the service is told it, so each tenant has its own pages
        cache: {ttl: 30s, stale_while_revalidate: 5m}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports:
    - {name: http, port: 80, targetPort: proxy}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 3
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      enableServiceLinks: false # they would set PENSTOCK_* variables
      terminationGracePeriodSeconds: 105 # the proxy's pause, and its drain of up to 70 s
      containers:
        - name: penstock
          image: penstock:dev # the one that you built and pushed
          args:
            - proxy
            - --listen=:8000
            - --metrics=:9379
            - --upstream=http://127.0.0.1:8080
            - --config=/etc/penstock/penstock.yaml
            - --server=penstock:6379
          env:
            - name: PENSTOCK_KEY
              valueFrom:
                secretKeyRef: {name: penstock, key: shop}
          ports:
            - {name: proxy, containerPort: 8000}
            - {name: metrics, containerPort: 9379}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          lifecycle:
            preStop:
              sleep: {seconds: 5} # until the Service has let go of the pod
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: routes, mountPath: /etc/penstock, readOnly: true}
            - {name: spill, mountPath: /tmp} # for large bodies
        - name: shop
          image: shop:dev # your service, on port 8080
          readinessProbe:
            tcpSocket: {port: 8080}
          lifecycle:
            preStop:
              sleep: {seconds: 75} # it outlives the proxy's drain, or requests would end as unknown
      volumes:
        - {name: routes, configMap: {name: shop-routes}}
        - {name: spill, emptyDir: {}}
