"""Memory, descriptors and the WAL under a long mixed load. Fails if the last third stands above the middle one."""

import argparse
import itertools
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median

import psutil

from benchmarks import rig
from tests.support.model import ScriptedModel, call, say
from tests.support.site import Site

_CALLERS = 8
_MOST_GROWTH = {"MB resident": 1.05, "descriptors": 1.25, "MB of WAL": 1.25}


def script(model: ScriptedModel) -> None:
    notes = itertools.count()
    model.on("[files]", call("write_file", path="a.txt", content="x"), call("list_files"), say("done"))
    model.on("[tree]", call("delegate", task="[files]") + call("delegate", task="[shell]"), say("done"))
    model.on("[shell]", call("shell", command="seq 1000"), say("done"))
    model.on("[search]", call("session_search", query="files"), say("done"))
    model.on("[talk]", say("word " * 400))  # in a few long sessions, which are compressed again and again
    model.on("[slow]", say("late").after(30))
    model.on("[ask]", call("edit_file", path="a.txt", old="x", new="y"), say("done"))
    model.on(
        "[memory]",
        lambda _: call("memory", action="add", text=f"note {next(notes) % 5}"),
        lambda _: call("memory", action="remove", text=f"note {next(notes) % 5}"),
        say("done"),
    )


def work(site: Site, seed: int, until: float) -> int:
    dice, done = random.Random(seed), 0
    while time.monotonic() < until:
        kind = dice.choice(list(site.model.scripts))
        id = site.submit(kind, **({"session": f"talk-{seed}"} if kind == "[talk]" else {}))
        if kind == "[slow]":
            time.sleep(0.1)
            site.ask("cancel", id=id)
        elif kind == "[ask]":
            rig.until(lambda id=id: site.ask("approvals.list", id=id), pause=0.05)
            site.ask("approvals.deny", id=id, by="benchmark")
        if (result := site.wait(id))["status"] != ("cancelled" if kind == "[slow]" else "completed"):
            raise RuntimeError(f"{kind} went wrong: {result}")
        done += 1
        time.sleep(dice.random() / 2)
    return done


def sample(site: Site) -> tuple[float, int, float]:
    daemon = psutil.Process(site.daemon.pid)
    site.model.requests.clear()
    wal = site.home.database.with_name("swarm.db-wal")
    return daemon.memory_info().rss / 2**20, daemon.num_fds(), wal.stat().st_size / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    seconds = parser.parse_args().minutes * 60
    with rig.scratch() as folder, closing(ScriptedModel()) as model, closing(Site(folder, model)) as site:
        script(model)
        tools = ["write_file", "edit_file", "list_files", "shell", "delegate", "memory", "session_search"]
        site.configure(
            {"tools": tools, "permissions": {"shell": "allow", "edit_file": "ask"}},
            models={"default": {"context_window": 16_000}},
            schedules={"tick": {"agent": "main", "every": "2s", "prompt": "[files]"}},
        )
        site.serve()
        until, samples = time.monotonic() + seconds, []
        with ThreadPoolExecutor(_CALLERS) as pool:
            callers = [pool.submit(work, site, seed, until) for seed in range(_CALLERS)]
            while not any(caller.done() for caller in callers):
                samples.append(sample(site))
                time.sleep(1)
            print(f"{sum(caller.result() for caller in callers):,} tasks. The median of each third:")
    third, grown = len(samples) // 3, []
    for (name, most), values in zip(_MOST_GROWTH.items(), zip(*samples, strict=True), strict=True):
        first, middle, last = (median(values[third * part : third * (part + 1)]) for part in range(3))
        print(f"{name:<14}{first:>8.1f}{middle:>8.1f}{last:>8.1f}   peak {max(values):.1f}")
        grown += [name] if last > middle * most else []
    sys.exit(f"Not flat: {', '.join(grown)}." if grown else 0)


if __name__ == "__main__":
    main()
