"""How a contender takes orders: `python <contender>.py URL FOLDER`, then one line of JSON each way per batch."""

import asyncio
import json
import resource
import sys


def record(n: int) -> str:
    """What the tool returns: 1 kB."""
    return f"record #{n} ".ljust(1024, "x")


async def obey(run) -> None:
    """For each order `{"prompt", "runs"}`, await that many `run(prompt)` at once and print their answers."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    while line := await asyncio.to_thread(sys.stdin.readline):
        order = json.loads(line)
        print(json.dumps(await asyncio.gather(*(run(order["prompt"]) for _ in range(order["runs"])))), flush=True)
