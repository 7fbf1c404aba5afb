# With no `tools`, the agent has the default ones and those that app.py gives.
agents:
  main:
    instructions: You answer customers' questions about their orders.
    budget: {iterations: 10}
