# One host, on SQLite. For a broker, add compose.nats.yaml or compose.mqtt.yaml.

services:
  swarm:
    extends: {file: services.yaml, service: swarm}
    environment:
      STORE_URL: sqlite
      BUS_URL: embedded
    ports: ["127.0.0.1:8420:8420"]
    volumes: ["state:/var/lib/swarm", "workspace:/workspace"]

volumes:
  state:
  workspace:
