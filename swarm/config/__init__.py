"""`agents.yaml` and the state folder: where they are, and what they may hold."""
