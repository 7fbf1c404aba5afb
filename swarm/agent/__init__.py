"""The agent loop (`loop`), and the `runner` that drives it."""
