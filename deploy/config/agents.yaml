# What the containers run. The Compose files set the variables.
# No model is named, so swarm uses the provider whose API key is in .env.

store: ${STORE_URL}
bus: ${BUS_URL}

http:
  listen: 0.0.0.0:8420
  token: ${SWARM_TOKEN}
  hosts: [swarm, worker1, worker2, worker3]   # the names by which other containers reach the daemon

agents:
  main:
    workspace: /workspace
