"""A `lookup` that puts its run to sleep, as the tool `sleep` does."""

from swarm import Sleep, tool


@tool(effect="idempotent")
async def lookup(n: int) -> Sleep:
    """Look up."""
    return Sleep("30d")
