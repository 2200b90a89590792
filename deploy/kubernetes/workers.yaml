apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: { name: worker }
    spec:
      replicas: 2
      selector:
        matchLabels: { app: worker, pool: cpu }
      template:
        metadata:
          labels: { app: worker, pool: cpu }
        spec:
          <<: &pod
            automountServiceAccountToken: false
            enableServiceLinks: false
            shareProcessNamespace: true # The pod's first process then collects what jobs leave.
            securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
          containers:
            - <<: &container
                name: worker
                image: torch-catalog-worker
                envFrom:
                  - configMapRef: { name: catalog }
                  - secretRef: { name: catalog-s3 }
                  - secretRef: { name: catalog-worker, optional: true }
                env:
                  - name: CATALOG_NEO4J_PASSWORD
                    valueFrom: { secretKeyRef: { name: catalog, key: NEO4J_PASSWORD } }
                  - name: REDIS_PASSWORD
                    valueFrom: { secretKeyRef: { name: catalog, key: REDIS_PASSWORD } }
                  - { name: CATALOG_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0" }
                readinessProbe:
                  exec: { command: [python, -P, -m, catalog.stack.worker_probe] }
                  periodSeconds: 30
                  timeoutSeconds: 20
                securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
              resources:
                requests: { cpu: "2", memory: 8Gi }
                limits: { memory: 16Gi }

  # One GPU a pod: `replicas` is the size of the pool.
  - apiVersion: apps/v1
    kind: Deployment
    metadata: { name: gpu-worker }
    spec:
      replicas: 1
      strategy: { type: Recreate } # A new pod could not start before the old one frees its GPU.
      selector:
        matchLabels: { app: worker, pool: gpu }
      template:
        metadata:
          labels: { app: worker, pool: gpu }
        spec:
          <<: *pod
          tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
          containers:
            - <<: *container
              command: [catalog, worker, --device, "cuda:0"]
              resources:
                requests: { cpu: "2", memory: 16Gi }
                limits: { memory: 32Gi, nvidia.com/gpu: "1" }
