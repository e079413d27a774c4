# A whole cluster on one machine: PostgreSQL, Temporal, the server and two workers. See docs/deployment.md.
name: agentcore

x-settings: &settings
  AGENTCORE_DB: postgresql://agentcore@postgres:5432/agentcore
  AGENTCORE_TEMPORAL: temporal:7233
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for the database}
  # Passed on if they are set.
  AGENTCORE_NOTIFY_URL:
  ANTHROPIC_API_KEY:
  OPENAI_API_KEY:

x-agentcore: &agentcore
  build: { context: .., dockerfile: deploy/Dockerfile }
  volumes: ["${AGENTCORE_APP:-../src/agentcore/demo/refund}:/app:ro"]
  depends_on:
    postgres: { condition: service_healthy }
    temporal: { condition: service_healthy }
  init: true
  restart: unless-stopped
  stop_grace_period: 5m # longer than the slowest tool, so that stopping leaves no effect in doubt

services:
  server:
    <<: *agentcore
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *settings
      AGENTCORE_TOKEN: ${AGENTCORE_TOKEN:?choose the administrator's token, of 20 characters or more}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *agentcore
    command: [work, --forever, --concurrency, "200"]
    environment: *settings
    deploy: { replicas: 2 }

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: agentcore
      POSTGRES_PASSWORD: *password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: the server that creates the database on the first start listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=agentcore]
      interval: 2s
      retries: 30
    restart: unless-stopped

  # The development server. It has no authentication, so its port is not published.
  temporal:
    image: temporalio/temporal:1.7.0
    command:
      - server
      - start-dev
      - --headless
      - --ip=0.0.0.0
      - --db-filename=/home/temporal/temporal.db
      - --sqlite-pragma=journal_mode=wal
      - --sqlite-pragma=synchronous=normal
      - --dynamic-config-value=frontend.enableServerVersionCheck=false
    volumes: ["temporal:/home/temporal"]
    healthcheck:
      test: [CMD, temporal, workflow, count, --address=127.0.0.1:7233]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
  temporal:
