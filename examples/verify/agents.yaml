# Try: swarm --config examples/verify/agents.yaml run "Write sorted.txt: the names in names.txt, in order, each once."
agents:
  main:
    workspace: project
    tools: [files]
    verify:
      command: sort -u names.txt | diff - sorted.txt
      attempts: 3
