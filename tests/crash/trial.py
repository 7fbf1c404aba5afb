"""A tree with side effects, daemons to kill under it, and the count of what went wrong."""

import json
import os
import re
import signal
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

from swarm.core.entries import Reply, ToolResult
from swarm.store import journal
from tests.support.model import call, say
from tests.support.waiting import eventually

CHILD_ITERATIONS = 3
CLEAN = {"lost tasks": 0, "repeated effects": 0, "budget overruns": 0, "invalid histories": 0}


def named(turn):
    """A turn that knows its run's name: the word after the script's key."""
    return lambda request: turn(re.search(rf"{request.script} (\S+)", request.messages[1]["content"])[1], request)


def pay_and_delegate(name, _request):
    children = call("delegate", task=f"brisk {name}-a") + call("delegate", task=f"endless {name}-b")
    return call("pay", name=f"{name}-first") + children


def pay_by_shell(name, _request):
    return call("shell", command=f"echo {name}-shell >> ledger; echo paid {name}-shell")


def script(model):
    model.on("tree", named(pay_and_delegate), named(pay_by_shell), say("done"))
    model.on("brisk", named(lambda name, _: call("book", name=name) + call("pay", name=name)), say("done"))
    model.on("endless", named(lambda name, request: call("pay", name=f"{name}-{request.turn}")))


class Trial:
    def __init__(self, site, recoveries=10**6, main=None, limits=None, nursery="tests.crash.nursery", **top):
        self.site, self.accepted, self.pid = site, [], None
        main = {
            "tools": ["pay", "book", "explode", "shell", "delegate"],
            "permissions": {"shell": "allow"},
            "children": {"iterations": CHILD_ITERATIONS},
        } | (main or {})
        top.setdefault("plugins", [str(Path(__file__).with_name("effects.py"))])
        site.configure(main, limits={"recoveries": recoveries} | (limits or {}), **top)
        script(site.model)
        with (site.folder / "daemon.log").open("a") as log:
            self._nursery = site.spawn(launcher=("-m", nursery), stdin=subprocess.PIPE, stderr=log)

    def start(self, at=None, defects=()):
        print(json.dumps({"at": at, "defects": defects}), file=self._nursery.stdin, flush=True)
        self.pid = int(self._nursery.stdout.readline() or print(self.site.log))

    def died(self):
        """Wait for the daemon's end, and give its exit code."""
        code, self.pid = int(self._nursery.stdout.readline()), None
        return code

    def kill(self):
        if self.pid:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            self.died()

    def submit(self, id, **fields):
        """Whether the daemon acknowledged the task."""
        with suppress(OSError):
            self.accepted.append(self.site.submit(f"tree {id}", id=id, **fields))
            return True
        return False

    def settle(self):
        """With a daemon that stays up, wait for all work to end, and count the faults."""
        eventually(self.site.is_up)
        for id in self.accepted:
            self.site.ask("wait", id=id, timeout=60)
        return self.faults()

    def faults(self):
        runs = {run["id"]: run for run in self.site.ask("runs", limit=10**9)}
        journals = self.site.read(_journals, list(runs))
        effects = Counter(self._lines("ledger"))
        keys = Counter(line.split()[0] for line in set(self._lines("keys")))
        return {
            "lost tasks": sum(not _is_whole(runs, journals, id, effects) for id in self.accepted),
            "repeated effects": sum(count - 1 for count in [*effects.values(), *keys.values()]),
            "budget overruns": sum(_overran(run, journals[id]) for id, run in runs.items()),
            "invalid histories": len(self.site.model.refused) + sum(map(_is_invalid, journals.values())),
        }

    def _lines(self, name):
        path = self.site.workspace / name
        return path.read_text().splitlines() if path.exists() else []


async def _journals(tx, ids):
    return {id: [line.entry for line in await journal.lines_of_run(tx, id)] for id in ids}


def _is_whole(runs, journals, id, effects):
    """The tree ended as scripted, and every effect that it was told of took place."""
    tree = [id, *runs[id]["children"]] if id in runs else []
    texts = [entry.text for each in tree for entry in journals[each] if isinstance(entry, ToolResult)]
    happened = all(text.split()[1] in effects for text in texts if text.startswith("paid "))
    return happened and [runs[each]["status"] for each in tree] == ["completed", "completed", "exhausted"]


def _overran(run, entries):
    turns = sum(isinstance(entry, Reply) and entry.purpose == "turn" for entry in entries)
    return turns != run["iterations"] or turns > (CHILD_ITERATIONS if run["parent"] else 90)


def _is_invalid(entries):
    calls = [each.id for entry in entries if isinstance(entry, Reply) for each in entry.calls]
    return sorted(calls) != sorted(entry.call for entry in entries if isinstance(entry, ToolResult))
