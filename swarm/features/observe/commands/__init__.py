"""`swarm trace`, `swarm replay` and `swarm export`."""
