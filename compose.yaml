# Two gateways on one PostgreSQL and one blob directory. Untested: this file has never been run.
#   export POSTGRES_PASSWORD=$(openssl rand -hex 16)
#   docker compose up -d
#   docker compose run --rm gateway token create --tenant acme
services:
  gateway:
    build: .
    environment:
      SLUICE_STORE: postgres://sluice@postgres/sluice
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
    # For S3, add `--blobs s3://BUCKET` here and the AWS_ variables above.
    command: serve http --host 0.0.0.0
    deploy:
      replicas: 2
    ports:
      - 127.0.0.1:8080-8081:8080
    volumes:
      - blobs:/data
    stop_grace_period: 30s
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: sluice
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U sluice
      interval: 2s

volumes:
  blobs:
  postgres:
