# A team's catalog on one host. docs/running.md shows how to make the three secrets in .env.
# Any other setting in .env reaches the API and the workers.
name: torch-catalog

x-connections: &connections
  CATALOG_NEO4J_URL: bolt://neo4j:7687
  CATALOG_NEO4J_PASSWORD: ${NEO4J_PASSWORD:?put a random one in .env}
  CATALOG_REDIS_URL: redis://:${REDIS_PASSWORD:?put a random one in .env}@redis:6379/0
  CATALOG_FILES_URL: /files
  # Docker keeps both volumes on one disk, so this one shows how full Neo4j's is.
  CATALOG_NEO4J_DATA_DIR: /files

x-application: &application
  restart: unless-stopped
  init: true
  env_file: [{ path: .env, required: false }]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["files:/files"]
  depends_on:
    neo4j: { condition: service_healthy }
    redis: { condition: service_healthy }

x-worker: &worker
  <<: *application
  build:
    context: .
    dockerfile: deploy/worker.Dockerfile
    args: { TORCH: "${TORCH:-torch}", TORCH_BACKEND: "${TORCH_BACKEND:-}" }
  environment:
    <<: *connections
    HF_TOKEN: ${HF_TOKEN:-}
    # The API's secrets are kept from workers.
    CATALOG_ADMIN_TOKEN: ""
    CATALOG_OIDC_CLIENT_SECRET: ""
    CATALOG_TOKEN: ""
  # A job may use half of this.
  mem_limit: ${WORKER_MEMORY:-8g}
  healthcheck:
    test: [CMD, python, -P, -m, catalog.stack.worker_probe]
    interval: 30s
    start_period: 2m

services:
  neo4j:
    image: neo4j:5.26.30-community
    restart: unless-stopped
    env_file: deploy/neo4j.env
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?put a random one in .env}
    volumes: ["neo4j:/data"]
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/7687"]
      interval: 5s
      start_period: 5m

  # It keeps nothing: jobs are in Neo4j, and are sent again when their messages are lost.
  redis:
    image: redis:8-alpine
    restart: unless-stopped
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s

  api:
    <<: *application
    build: { context: ., dockerfile: deploy/api.Dockerfile }
    environment:
      <<: *connections
      CATALOG_ADMIN_TOKEN: ${CATALOG_ADMIN_TOKEN:?put a random one in .env}
      CATALOG_UNISOLATED_CODE: ${CATALOG_UNISOLATED_CODE:-}
    ports: ["${PUBLISH:-127.0.0.1:8474}:8474"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8474/api/v1/ready")
      interval: 10s
      start_period: 2m

  worker:
    <<: *worker
    deploy: { replicas: 2 }

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [catalog, worker, --device, "cuda:0"]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  neo4j:
  files:
