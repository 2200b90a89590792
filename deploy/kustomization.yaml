# `kubectl apply -k deploy`, once the two secrets of docs/running.md exist.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: torch-catalog
resources:
  - kubernetes/neo4j.yaml
  - kubernetes/redis.yaml
  - kubernetes/api.yaml
  - kubernetes/workers.yaml
  - kubernetes/network.yaml
configMapGenerator:
  - name: neo4j
    envs: [neo4j.env]
  # Any other CATALOG_* setting goes here too.
  - name: catalog
    literals:
      - CATALOG_NEO4J_URL=bolt://neo4j:7687
# Set each newName to the image in your registry.
images:
  - { name: torch-catalog-api, newName: torch-catalog-api, newTag: 0.3.0 }
  - { name: torch-catalog-worker, newName: torch-catalog-worker, newTag: 0.3.0 }
