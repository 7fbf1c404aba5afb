"""Starts real daemons quickly, by forking a process that has done the imports, and has them die on cue.

Each line on standard input starts one daemon: `{"at": [kind, "before" | "after"] | null, "defects": [name, ...]}`.
The answer is its process id, and another line when it has ended. The kinds of its commits go to `commits.log`.
"""

import json
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

import swarm.daemon.serve  # noqa: F401  (before the fork)
from swarm.cli import serve
from swarm.config.load import load_config
from swarm.store import steps
from swarm.store.base import Store
from tests.crash import defects
from tests.support.site import toolbox_of


def kinds_of(operation, arguments):
    """A step counts as one kind for each sort of entry in it, and for what follows it."""
    operation = getattr(operation, "func", operation)
    if operation is not steps.commit:
        return {f"{operation.__module__.rpartition('.')[2]}.{operation.__name__}"}
    lease, step, then = arguments
    parts = {kind for kind, *_ in step.entries} | ({type(then).__name__} if then else set())
    if isinstance(then, steps.Park) and then.hold in ("sleep", "signal", "approval"):
        parts.add(f"{'parks' if step.entries else 'wakes'}.{then.hold}")
    return {f"{'child' if lease.parent else 'parent'}.{part}" for part in parts}


def arm(at):
    pending = {}

    def labelled(enqueue):
        def method(store, operation, *arguments, **options):
            future = enqueue(store, operation, *arguments, **options)
            pending[future] = kinds_of(operation, arguments)
            return future

        return method

    def die_if(kinds, moment):
        if at and at[0] in kinds and at[1] == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    async def commit_group(store, group, track, commit=Store._commit_group):
        kinds = set().union(*(pending.pop(write.future, ()) for write in group))
        with Path("commits.log").open("a") as log:
            log.writelines(f"{kind}\n" for kind in kinds)
        die_if(kinds, "before")
        done = await commit(store, group, track)
        die_if(kinds, "after")  # no waiting task has run yet
        return done

    Store.write, Store._commit_group = labelled(Store.write), commit_group


def main():
    toolbox_of(config := load_config(Path("agents.yaml").absolute()))
    if config.telemetry.endpoint:
        import_module("swarm.features.telemetry.shipper")
    for line in sys.stdin:
        order = json.loads(line)
        if child := os.fork():
            print(child, flush=True)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        os.dup2(2, 1)
        arm(order["at"])
        for name in order["defects"]:
            getattr(defects, name)()
        serve.serve()
        os._exit(0)


if __name__ == "__main__":
    main()
