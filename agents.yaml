# The example that `make run` uses. `swarm init` writes a fuller file to start your own from.
#
# No model is named, so swarm uses your API key if one is set, and otherwise a small model on this machine.

agents:
  main:
    instructions: You look after a shop. Its orders are in the file orders.csv.
    workspace: examples/shop
    tools: [files]
    budget: {iterations: 10}
