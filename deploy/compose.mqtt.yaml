# docker compose -f compose.yaml -f compose.mqtt.yaml up -d

services:
  swarm:
    environment:
      # Any user who knew the daemon's client id could end its session, and the tasks that wait in it.
      BUS_URL: mqtt://swarm:${DAEMON_PASSWORD:?run make-env.sh first}@mosquitto:1883?client_id=${MQTT_CLIENT_ID:?}

  mosquitto:
    image: eclipse-mosquitto:2.0
    restart: unless-stopped
    command: [sh, /etc/mosquitto/start.sh]
    environment:
      DAEMON_PASSWORD: ${DAEMON_PASSWORD:?run make-env.sh first}
      OPERATOR_PASSWORD: ${OPERATOR_PASSWORD:?run make-env.sh first}
      PUBLISHER_PASSWORD: ${PUBLISHER_PASSWORD:?run make-env.sh first}
      BOUND_ACCOUNTS: ${BOUND_ACCOUNTS:-}  # name:password, with spaces between accounts
    ports: ["127.0.0.1:1883:1883"]
    volumes: ["./mosquitto:/etc/mosquitto:ro", "mosquitto:/mosquitto/data"]

volumes:
  mosquitto:
