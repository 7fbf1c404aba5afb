"""Processes that each work on several runs, as `swarm run` does on one: `writer.py MODE,PROMPT,... ...`."""

import asyncio
import gc
import multiprocessing
import os
import signal
import sys
from pathlib import Path

from swarm.config.home import Home
from swarm.config.load import load_config
from swarm.daemon.ops import runs
from swarm.daemon.ops.context import OpContext
from swarm.daemon.startup import open_node
from swarm.features import FEATURES
from swarm.features.memory import disk
from tests.support.site import toolbox_of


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
    async with open_node(load_config(Path("agents.yaml")), Home(), FEATURES, serving=False) as node:
        context = OpContext.of(node)
        await asyncio.gather(*(runs.submit(context, {"id": prompt, "prompt": prompt}) for prompt in prompts))
        await asyncio.gather(*(runs.wait(context, prompt) for prompt in prompts))


def write(mode, *prompts):
    if "unlocked" in mode:
        disk.pauses_until_locked = lambda *_: ()
    if "dies" in mode:
        die_at_rename(len(prompts), after="after" in mode)
    asyncio.run(work(prompts))


if __name__ == "__main__":
    toolbox_of(load_config(Path("agents.yaml")))  # the imports, which cost more than the work, are paid once
    gc.freeze()
    fork = multiprocessing.get_context("fork")
    writers = [fork.Process(target=write, args=word.split(",")) for word in sys.argv[1:]]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
        print(writer.exitcode)
