"""swarm's plug-in for the benchmarks. The tool is unsafe, as by default, so each call is marked before it runs."""

from swarm import tool


@tool
async def lookup(n: int) -> str:
    """Look up."""
    return f"record #{n} ".ljust(1024, "x")
