# The distributed deployment. Copy .env.example to .env and set its passwords, then:
#   docker compose up --build --wait --scale worker=2
#   docker compose exec service cholewise token create --name NAME --role admin
#   docker compose exec service cholewise token create --name Prometheus --role metrics
# A new database starts silent: advice is recorded but not shown until CHOLEWISE_MODE=live is set.
name: cholewise

x-logging: &logging
  driver: local  # rotates, where the default driver fills the disk

x-environment: &environment
  CHOLEWISE_DATABASE_URL: postgresql+psycopg://cholewise:${DATABASE_PASSWORD:?set it in .env, see .env.example}@postgres/cholewise
  CHOLEWISE_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env, see .env.example}@redis/0
  CHOLEWISE_SITE: ${CHOLEWISE_SITE:-}
  CHOLEWISE_POLICY: ${CHOLEWISE_POLICY:-}
  CHOLEWISE_CHECKPOINT_KEY: ${CHOLEWISE_CHECKPOINT_KEY:-}
  CHOLEWISE_PUBLIC_KEYS: ${CHOLEWISE_PUBLIC_KEYS:-}

x-cholewise: &cholewise
  build: .
  environment: *environment
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - data:/var/lib/cholewise
    - ${CONFIG_DIR:-./config}:/etc/cholewise:ro
  networks: [backend]
  logging: *logging
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, see .env.example}
      OWNER_PASSWORD: ${OWNER_PASSWORD:?set it in .env, see .env.example}
      DATABASE_PASSWORD: ${DATABASE_PASSWORD:?set it in .env, see .env.example}
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --data-checksums
    # By default the log of a failed statement quotes its row, which is patient data.
    command: [postgres, -c, log_error_verbosity=terse, -c, log_min_error_statement=panic]
    shm_size: 256mb
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./examples/postgresql-roles.sql:/docker-entrypoint-initdb.d/roles.sql:ro
    networks: [backend]
    logging: *logging
    restart: unless-stopped
    stop_grace_period: 1m
    healthcheck:
      # Over TCP, because the image's first-run server answers on its socket before the real one has started.
      test: [CMD, pg_isready, --quiet, --host=127.0.0.1, --username=postgres]
      interval: 5s
      timeout: 5s
      start_period: 1m

  redis:
    image: redis:7
    user: redis
    # Nothing is saved: the database is the queue of record, and Redis only wakes the workers.
    command: [sh, -c, 'printf "requirepass %s\n" "$$REDISCLI_AUTH" >/tmp/redis.conf && exec redis-server /tmp/redis.conf --save ""']
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env, see .env.example}
    networks: [backend]
    logging: *logging
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      timeout: 5s

  migrate:
    <<: *cholewise
    command: [cholewise, migrate]
    environment:
      <<: *environment
      # Only the owner can change the tables or their triggers, and only this container has its password.
      CHOLEWISE_DATABASE_URL: postgresql+psycopg://cholewise_owner:${OWNER_PASSWORD:?set it in .env, see .env.example}@postgres/cholewise
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  service:
    <<: *cholewise
    command: [cholewise, serve]
    environment:
      <<: *environment
      CHOLEWISE_MODE: ${CHOLEWISE_MODE:-}
      CHOLEWISE_MODEL: ${CHOLEWISE_MODEL:-}
      CHOLEWISE_TRUST: ${CHOLEWISE_TRUST:-}
      CHOLEWISE_OUTBOUND_MLLP: ${CHOLEWISE_OUTBOUND_MLLP:-}
      CHOLEWISE_OUTBOUND_CA: ${CHOLEWISE_OUTBOUND_CA:-}
      CHOLEWISE_OUTBOUND_CERT: ${CHOLEWISE_OUTBOUND_CERT:-}
      CHOLEWISE_OUTBOUND_KEY: ${CHOLEWISE_OUTBOUND_KEY:-}
      CHOLEWISE_OUTBOUND_CLEARTEXT: ${CHOLEWISE_OUTBOUND_CLEARTEXT:-}
      CHOLEWISE_HTTP_HOST: 0.0.0.0
      CHOLEWISE_HTTP_CERT: ${CHOLEWISE_HTTP_CERT:-}
      CHOLEWISE_HTTP_KEY: ${CHOLEWISE_HTTP_KEY:-}
      CHOLEWISE_MLLP_HOST: 0.0.0.0
      CHOLEWISE_MLLP_CERT: ${CHOLEWISE_MLLP_CERT:-}
      CHOLEWISE_MLLP_KEY: ${CHOLEWISE_MLLP_KEY:-}
      CHOLEWISE_MLLP_CLIENT_CA: ${CHOLEWISE_MLLP_CLIENT_CA:-}
      # Connections from the host itself arrive from the frontend network's gateway.
      CHOLEWISE_MLLP_ALLOW: ${CHOLEWISE_MLLP_ALLOW:-${FRONTEND_SUBNET:-172.29.75.0/29}}
      CHOLEWISE_TRUSTED_PROXIES: ${CHOLEWISE_TRUSTED_PROXIES:-${FRONTEND_SUBNET:-172.29.75.0/29}}
    ports:
      - ${PUBLISH_HTTP:-127.0.0.1:8000}:8000
      - ${PUBLISH_MLLP:-127.0.0.1:2575}:2575
    networks: [frontend, backend]
    healthcheck:
      # The certificate names the hospital's host, not 127.0.0.1, so this probe of its own container does not check it.
      test:
        - CMD
        - python
        - -c
        - |
          import http.client as h, os, ssl, sys
          plain = not os.environ.get("CHOLEWISE_HTTP_CERT")
          at = "127.0.0.1:8000"
          c = h.HTTPConnection(at) if plain else h.HTTPSConnection(at, context=ssl._create_unverified_context())
          c.request("GET", "/readyz")
          sys.exit(c.getresponse().status != 200)
      interval: 10s
      timeout: 5s
      start_period: 30s

  worker:
    <<: *cholewise
    command: [cholewise, worker]
    volumes: []  # a worker needs no key, certificate or checkpoint
    healthcheck:
      test: [CMD, cholewise, worker, --check]
      interval: 30s
      timeout: 20s
      start_period: 30s

networks:
  frontend:
    ipam:
      config:
        - subnet: ${FRONTEND_SUBNET:-172.29.75.0/29}
  backend:
    internal: true

volumes:
  postgres:
  data:
