# docker compose -f compose.yaml -f compose.nats.yaml up -d

services:
  swarm:
    environment:
      BUS_URL: nats://swarm:${DAEMON_PASSWORD:?run make-env.sh first}@nats:4222

  nats:
    extends: {file: services.yaml, service: nats}
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["nats:/data"]

volumes:
  nats:
