"""swarm's plug-in for the benchmarks. The tool is unsafe, as by default, so each call is marked before it runs."""

from protocol import record

from swarm import tool


@tool
async def lookup(n: int) -> str:
    """Look up."""
    return await record(n)
