apiVersion: v1
kind: Service
metadata: { name: api }
spec:
  selector: { app: api }
  ports: [{ name: http, port: 8474 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: api }
spec:
  replicas: 2
  selector:
    matchLabels: { app: api }
  template:
    metadata:
      labels: { app: api }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: api
          image: torch-catalog-api
          envFrom:
            - configMapRef: { name: catalog }
            - secretRef: { name: catalog-s3 }
            - secretRef: { name: catalog-api, optional: true }
          env:
            - name: CATALOG_NEO4J_PASSWORD
              valueFrom: { secretKeyRef: { name: catalog, key: NEO4J_PASSWORD } }
            - name: REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: catalog, key: REDIS_PASSWORD } }
            - { name: CATALOG_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0" }
            - name: CATALOG_ADMIN_TOKEN
              valueFrom: { secretKeyRef: { name: catalog, key: CATALOG_ADMIN_TOKEN } }
          ports: [{ name: http, containerPort: 8474 }]
          # A full disk must not keep the API from starting and answering reads.
          startupProbe:
            httpGet: { path: "/api/v1/ready?writes=false", port: http }
            timeoutSeconds: 10
            failureThreshold: 60
          # Not /ready: while Redis is down, a pod still answers questions, and explains its 503s.
          readinessProbe:
            httpGet: { path: /api/v1/health, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /api/v1/health, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 4Gi }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
