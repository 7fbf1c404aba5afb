# Three workers on PostgreSQL and a NATS cluster: docker compose -f compose.fleet.yaml up -d

x-worker: &worker
  extends: {file: services.yaml, service: swarm}
  depends_on:
    postgres: {condition: service_healthy}
  environment:
    STORE_URL: postgresql://swarm:${STORE_PASSWORD:?run make-env.sh first}@postgres:5432/swarm
    BUS_URL: >-
      nats://swarm:${DAEMON_PASSWORD}@nats1:4222?replicas=3,
      nats://nats2:4222,
      nats://nats3:4222

x-nats: &nats
  extends: {file: services.yaml, service: nats}
  environment:
    ROUTE_PASSWORD: '"${ROUTE_PASSWORD:?run make-env.sh first}"'
    ROUTES: >-
      ["nats://route:${ROUTE_PASSWORD}@nats1:6222",
      "nats://route:${ROUTE_PASSWORD}@nats2:6222",
      "nats://route:${ROUTE_PASSWORD}@nats3:6222"]

services:
  worker1:
    <<: *worker
    hostname: worker1
    ports: ["127.0.0.1:8420:8420"]
    volumes: ["worker1:/var/lib/swarm", "workspace:/workspace"]
  worker2:
    <<: *worker
    hostname: worker2
    ports: ["127.0.0.1:8421:8420"]
    volumes: ["worker2:/var/lib/swarm", "workspace:/workspace"]
  worker3:
    <<: *worker
    hostname: worker3
    ports: ["127.0.0.1:8422:8420"]
    volumes: ["worker3:/var/lib/swarm", "workspace:/workspace"]

  nats1:
    <<: *nats
    command: [-c, /etc/nats/cluster.conf, --name, nats1]
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["nats1:/data"]
  nats2:
    <<: *nats
    command: [-c, /etc/nats/cluster.conf, --name, nats2]
    ports: ["127.0.0.1:4223:4222"]
    volumes: ["nats2:/data"]
  nats3:
    <<: *nats
    command: [-c, /etc/nats/cluster.conf, --name, nats3]
    ports: ["127.0.0.1:4224:4222"]
    volumes: ["nats3:/data"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${STORE_ADMIN_PASSWORD:?run make-env.sh first}
      STORE_PASSWORD: ${STORE_PASSWORD:?run make-env.sh first}
    volumes: ["./postgres:/docker-entrypoint-initdb.d:ro", "postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which stays closed until the database has been set up.
      test: [CMD, pg_isready, -h, 127.0.0.1]
      interval: 5s
      start_period: 60s

volumes:
  worker1:
  worker2:
  worker3:
  workspace:
  nats1:
  nats2:
  nats3:
  postgres:
