"""How a contender takes orders: `python <contender>.py URL FOLDER`, then one line of JSON each way per batch."""

import asyncio
import json
import os
import resource
import sys
from pathlib import Path

EFFECTS = os.environ.get("BENCHMARK_EFFECTS")


async def record(n: int) -> str:
    """The tool's work: 1 kB of text. In the kill trial it has an effect too, and the second call waits to be killed."""
    if EFFECTS:
        with Path(EFFECTS).open("a") as effects:
            print(n, file=effects)
        if Path(EFFECTS).read_text().split() == ["0", "1"]:
            await asyncio.Event().wait()
    return f"record #{n} ".ljust(1024, "x")


async def obey(run, recover=None) -> None:
    """For each order `{"prompt", "ids"}`, await `run(prompt, id)` for all ids at once and print their answers.

    After a kill the order says `"again": true`. A contender that cannot `recover` a run starts it anew.
    """
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    while line := await asyncio.to_thread(sys.stdin.readline):
        order = json.loads(line)
        start = recover if order["again"] and recover else run
        print(json.dumps(await asyncio.gather(*(start(order["prompt"], id) for id in order["ids"]))), flush=True)
