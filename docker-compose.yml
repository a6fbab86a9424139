# docker compose up --scale decoder=4
# The service is then at 127.0.0.1:50051. SHAPEWIRE_DATA names the folder that it may read.
name: shapewire

x-server: &server
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 30s
  volumes:
    - &data
      type: bind
      source: ${SHAPEWIRE_DATA:-./examples/data}
      target: /data
      read_only: true
      bind: { create_host_path: false } # A mistyped path is an error, not an empty folder.
    - &cache cache:/cache # The replicas share it, so that a file is indexed once.

x-environment: &environment
  SHAPEWIRE_DATA_ROOT: /data
  SHAPEWIRE_CACHE_DIR: /cache
  SHAPEWIRE_METRICS_LISTEN: 0.0.0.0:9090
  # Only the proxy's port is published, and only on loopback. Before you change that, add tokens,
  # and TLS in front of the proxy.
  SHAPEWIRE_ALLOW_UNAUTHENTICATED: "true"
  # From the proxy to a server, a token stays on this host.
  SHAPEWIRE_PRIVATE_NETWORK: "true"

services:
  proxy:
    image: nginx:1.31.1-alpine
    entrypoint: [nginx, -e, stderr]
    user: "10001:10001"
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_signal: SIGQUIT # nginx then lets calls finish, for 25 seconds.
    stop_grace_period: 30s
    tmpfs: [/tmp]
    volumes:
      - ./deploy/proxy/nginx.conf:/etc/nginx/nginx.conf:ro
    ports:
      - 127.0.0.1:${SHAPEWIRE_PORT:-50051}:50051
    depends_on:
      decoder: { condition: service_healthy }
      queues: { condition: service_healthy }

  decoder:
    <<: *server
    environment:
      <<: *environment
      SHAPEWIRE_MAX_QUEUES: "0"
    # Each server sizes its budgets by its own limit. With none, all would count on the whole host.
    mem_limit: ${SHAPEWIRE_MEMORY_LIMIT:-4g}
    deploy:
      replicas: 2

  # Exactly one: it owns the queues' volume. Compose refuses to scale a named container.
  queues:
    <<: *server
    container_name: ${COMPOSE_PROJECT_NAME:-shapewire}-queues
    environment:
      <<: *environment
      SHAPEWIRE_QUEUE_DIR: /queues
    volumes:
      - *data
      - *cache
      - queues:/queues
    mem_limit: ${SHAPEWIRE_MEMORY_LIMIT:-4g}

volumes:
  cache:
  queues:
