# Try: swarm --config examples/messages/agents.yaml run "Ask stock how many kettles are left, and tell the team."
agents:
  main:
    tools: [send_message, delegate, todo]
    messages:
      agents: [stock]
      deliver: {team: shop.notices}
  stock:
    description: Knows what is in the warehouse.
    instructions: The warehouse holds 14 kettles and 3 toasters.
    tools: []
