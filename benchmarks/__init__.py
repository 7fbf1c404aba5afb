"""Benchmarks. Each runs as `python -m benchmarks.<name>`; docs/performance.md has the method and the figures."""
