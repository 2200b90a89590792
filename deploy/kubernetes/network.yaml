# Only the API and the workers reach the databases.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: databases }
spec:
  podSelector:
    matchExpressions: [{ key: app, operator: In, values: [neo4j, redis] }]
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{ key: app, operator: In, values: [api, worker] }]
