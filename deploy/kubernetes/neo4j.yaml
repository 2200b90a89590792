apiVersion: v1
kind: Service
metadata: { name: neo4j }
spec:
  selector: { app: neo4j }
  ports: [{ name: bolt, port: 7687 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: neo4j }
spec:
  serviceName: neo4j
  replicas: 1 # Community does not cluster.
  selector:
    matchLabels: { app: neo4j }
  template:
    metadata:
      labels: { app: neo4j }
    spec:
      automountServiceAccountToken: false
      # The image takes every NEO4J_* variable for a setting, a service's NEO4J_PORT too.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 7474
        runAsGroup: 7474
        fsGroup: 7474
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: neo4j
          image: neo4j:5.26.30-community
          envFrom: [{ configMapRef: { name: neo4j } }]
          env:
            - name: PASSWORD
              valueFrom: { secretKeyRef: { name: catalog, key: NEO4J_PASSWORD } }
            - { name: NEO4J_AUTH, value: neo4j/$(PASSWORD) }
          ports: [{ name: bolt, containerPort: 7687 }]
          readinessProbe: { tcpSocket: { port: bolt } }
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { memory: 4Gi }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: data, mountPath: /data }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 50Gi } }
