# Try: swarm --config examples/plan/agents.yaml run "Put the north's and the south's notes into one report.md."
agents:
  main:
    strategy: plan
    workspace: notes
    tools: [files, delegate]
