"""Models: one protocol (`base`), its adapters, and the `registry` that makes them from the configuration."""
