"""swarm's plug-in for the benchmarks. The tool is unsafe, as by default, so each call is marked before it runs."""

import os

from protocol import record

from swarm import tool

_PADDING = " word" * (int(os.environ.get("BENCHMARK_PADDING", 0)) // 5)


@tool
async def lookup(n: int) -> str:
    """Look up."""
    return await record(n) + _PADDING
