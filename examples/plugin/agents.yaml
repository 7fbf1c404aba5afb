# Try: swarm --config examples/plugin/agents.yaml run "Order 4472 has a problem. Put it right."
plugins: [shop.py]
agents:
  main:
    instructions: You look after the shop's orders.
    tools: [shop]
    permissions: {refund: ask}
