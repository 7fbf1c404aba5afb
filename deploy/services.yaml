# What the Compose files extend. It is not started by itself.

services:
  swarm:
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    init: true               # reaps what agents' commands leave behind
    stop_grace_period: 40s   # longer than limits.drain_seconds
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      SWARM_TOKEN: ${SWARM_TOKEN:?run make-env.sh first}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
    volumes:
      - ./config:/etc/swarm:ro   # the folder, because an editor replaces the file
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8420/healthz', timeout=5)"]
      interval: 30s
      start_period: 30s

  nats:
    image: nats:2.11-alpine
    restart: unless-stopped
    command: [-c, /etc/nats/nats.conf]
    cap_drop: [ALL]
    environment:
      # The inner quotes keep the server from reading a password that starts with a digit as a number.
      DAEMON_PASSWORD: '"${DAEMON_PASSWORD:?run make-env.sh first}"'
      OPERATOR_PASSWORD: '"${OPERATOR_PASSWORD:?run make-env.sh first}"'
      PUBLISHER_PASSWORD: '"${PUBLISHER_PASSWORD:?run make-env.sh first}"'
    volumes:
      - ./nats:/etc/nats:ro
