# A Prefect server, a Dask cluster, and `swarmcluster serve` for jobs/compose.toml.
#   mkdir -p deploy/data && docker compose -f deploy/compose.yaml up --build
# Neither server asks for a password, so their ports are published on loopback only.
name: swarmcluster

x-role: &role
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  volumes:
    - ./data:/data  # must be writable by user 1000
    - ./jobs:/jobs:ro
    - state:/state

services:
  prefect:
    <<: *role
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_UI_API_URL: http://127.0.0.1:4200/api
    ports:
      - 127.0.0.1:4200:4200
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 10s
      start_period: 2m

  scheduler:
    <<: *role
    command: dask scheduler --port 8786
    ports:
      - 127.0.0.1:8786:8786
      - 127.0.0.1:8787:8787  # the dashboard

  worker:
    <<: *role
    command: dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 2GB
    depends_on: [scheduler]
    deploy:
      replicas: 2

  serve:
    <<: *role
    command: swarmcluster serve /jobs/compose.toml
    environment:
      PREFECT_API_URL: http://prefect:4200/api
    depends_on:
      prefect:
        condition: service_healthy
      worker:
        condition: service_started

volumes:
  state:
