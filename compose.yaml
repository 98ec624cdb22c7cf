# POSTGRES_PASSWORD=... LOGS=/var/log/nginx docker compose run --rm fastclick load access.log
services:
  postgres:
    image: postgres:18
    command: postgres -c shared_buffers=512MB -c max_wal_size=8GB
    environment:
      POSTGRES_DB: logs
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    ports: ["127.0.0.1:5432:5432"]
    shm_size: 256mb
    volumes: ["data:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, because the image's first start answers on the socket before it is ready.
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "postgres"]
      interval: 2s
      retries: 30

  fastclick:
    build: .
    profiles: [tools]
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      FASTCLICK_DSN: host=postgres user=postgres dbname=logs
      PGPASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["${LOGS:-.}:/logs:ro"]

volumes:
  data:
