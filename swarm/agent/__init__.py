"""The agent loop (`loop`), and what stands around it."""
