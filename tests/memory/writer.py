"""A process that works on several runs, as `swarm run` does on one: `writer.py MODE PROMPT...`."""

import asyncio
import fcntl
import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

from swarm.config.home import Home
from swarm.config.load import load_config
from swarm.daemon.desk import Desk
from swarm.daemon.node import open_node
from swarm.daemon.ops import runs
from swarm.memory import guarded


def die_at_rename(number, *, after):
    rename, left = Path.replace, iter(range(number - 1, -1, -1))

    def replace(draft, target):
        last = not next(left)
        if after or not last:
            rename(draft, target)
        if last:
            os.kill(os.getpid(), signal.SIGKILL)

    Path.replace = replace


async def work(prompts):
    async with open_node(load_config(Path("agents.yaml")), Home(), serving=False) as node:
        desk = Desk.of(node)
        await asyncio.gather(*(runs.submit(desk, {"id": prompt, "prompt": prompt}) for prompt in prompts))
        await asyncio.gather(*(runs.wait(desk, prompt) for prompt in prompts))


if __name__ == "__main__":
    mode, *prompts = sys.argv[1:]
    if "unlocked" in mode:
        guarded.fcntl = SimpleNamespace(**vars(fcntl) | {"flock": lambda *_: None})
    if "dies" in mode:
        die_at_rename(len(prompts), after="after" in mode)
    asyncio.run(work(prompts))
