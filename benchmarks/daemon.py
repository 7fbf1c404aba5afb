"""What the daemon costs besides iterations: long runs, many runs, idleness, latency, commands and restarts."""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import rig

Figures = Iterator[str]
MANY, VERY_MANY = 10_000, 100_000
_IMPORTS = "import asyncio, sqlite3, pydantic"


def growth(url: str, source: Path) -> Figures:
    """CPU of iterations 400-500 over that of 1-100."""
    ratios = []
    with rig.daemon(url, source=source) as daemon:
        daemon.batch(steps=90, runs=1)
        for _ in range(5):
            daemon.start("steps=500 latency=0 hold=0,100,400,500", ids := rig.new_ids(1))
            marks = []
            for _ in range(4):
                rig.await_held(url, 1)
                marks.append(daemon.cpu_seconds())
                rig.ask_mock(url, "release")
            daemon.check(ids, 500)
            ratios.append((marks[3] - marks[2]) / (marks[1] - marks[0]))
    yield f"iterations 400-500 cost {median(ratios):.2f} times iterations 1-100"


def graph_session(url: str, source: Path) -> Figures:
    """CPU of tasks 401-500 over that of 1-100, each of 30 kB, in one session of a graph agent."""
    graph = {"nodes": {"only": {"tool": "lookup", "arguments": {"n": 0}}}}
    with rig.daemon(url, config=rig.configuration(url, strategy="graph", graph=graph), source=source) as daemon:
        daemon.each(lambda _: daemon.client.run("warm up"), ["once"])
        spent = []
        for _ in range(5):
            before = daemon.cpu_seconds()
            results = daemon.each(lambda id: daemon.client.run("x" * 30_000, id=id, session="s"), rig.new_ids(100))
            daemon.catch_up()
            spent.append(daemon.cpu_seconds() - before)
            if {result.status for result in results} != {"completed"}:
                sys.exit("Some runs failed.")
    yield f"a graph's tasks 401-500 cost {spent[-1] / spent[0]:.2f} times tasks 1-100"


def wakes(url: str, source: Path) -> Figures:
    """CPU of a step over 80 steps against that over 8, when each waits for an approval and gives 900 kB."""
    config = rig.configuration(url, permissions={"lookup": "ask"}, guards={"polling": ["lookup"]})

    def cpu_of_a_step(steps: int) -> float:
        before = daemon.cpu_seconds()
        daemon.start(f"steps={steps} latency=0", ids := rig.new_ids(1))
        for _ in range(steps):
            rig.until(lambda: daemon.call("approvals.list"), pause=0.05)
            daemon.call("approvals.approve", id=ids[0])
        daemon.check(ids, steps)
        daemon.catch_up()
        return (daemon.cpu_seconds() - before) / steps

    with rig.daemon(url, config=config, env={"BENCHMARK_PADDING": "900000"}, source=source) as daemon:
        _, few, many = map(cpu_of_a_step, (2, 8, 80))
    yield f"a step of 80 with approvals costs {many * 1000:.0f} ms, {many / few:.2f} times one of 8"


def in_flight(url: str, source: Path) -> Figures:
    """Peak memory with 10,000 runs of 3 calls, whose last model requests are all open at once."""
    peaks = {}
    for name, start in {"floor": rig.floor, "swarm": partial(rig.daemon, source=source)}.items():
        with start(url) as contender:
            contender.start("steps=3 latency=200 hold=3", ids := rig.new_ids(MANY))
            rig.await_held(url, MANY)
            rig.ask_mock(url, "release")
            contender.check(ids, 3)
            peaks[name] = contender.megabytes("VmHWM")
    ratio = peaks["swarm"] / peaks["floor"]
    yield f"{MANY:,} runs in flight all complete in {peaks['swarm']:.0f} MB, {ratio:.2f} times the floor's memory"


def backlog(url: str, source: Path) -> Figures:
    """Memory with 100,000 runs queued behind the default 256 slots, and then with all of them parked for approval."""
    config = rig.configuration(url, permissions={"lookup": "ask"}) | {"limits": {}}
    with rig.daemon(url, config=config, source=source) as daemon:
        daemon.batch(steps=0, runs=2)
        idle, ids = daemon.megabytes(), rig.new_ids(VERY_MANY)
        daemon.start("steps=1 latency=0 hold=0", ids[:256])
        rig.await_held(url, 256)
        for first in range(256, VERY_MANY, 100):
            daemon.start("steps=1 latency=0", ids[first : first + 100])
        yield f"{VERY_MANY:,} queued runs take {daemon.megabytes() - idle:.0f} MB above idle"
        rig.ask_mock(url, "release")
        rig.until(lambda: daemon.call("show", id=ids[-1])["status"] == "waiting", seconds=1800, pause=1)
        rig.until(lambda: not any(daemon.call("runs", status=status) for status in ("queued", "running")), pause=1)
        if daemon.call("runs", status="failed"):
            sys.exit("Some runs failed.")
        yield f"{VERY_MANY:,} parked runs take {daemon.megabytes() - idle:.0f} MB above idle"


def idle(url: str, source: Path) -> Figures:
    """A daemon with the default tools, over 30 s, after it has done a run."""
    with rig.daemon(url, config=rig.configuration(url, tools=None), source=source) as daemon:
        daemon.batch(steps=0, runs=1)
        time.sleep(10)
        before = daemon.cpu_seconds()
        time.sleep(30)
        yield f"idle: {daemon.megabytes():.1f} MB and {(daemon.cpu_seconds() - before) / 30:.3%} of a core"


def latency(url: str, source: Path) -> Figures:
    """From the call to `Client.submit` until the mock has the first request, with the default tools."""

    async def one(id: str) -> float:
        began = time.monotonic()
        await daemon.client.run("steps=0 latency=0", id=id)
        return rig.ask_mock(url)["arrived"] - began

    with rig.daemon(url, config=rig.configuration(url, tools=None), source=source) as daemon:
        waits = [daemon.each(one, [id])[0] for id in rig.new_ids(200)]
    yield f"from submit to the first request: median {median(waits) * 1000:.1f} ms"


def commands(url: str, source: Path) -> Figures:
    """Wall time of commands, interleaved with that of a bare import."""
    swarm = [sys.executable, "-c", "from swarm.cli.main import main; main()"]
    with rig.daemon(url, source=source) as daemon:
        lines = {
            _IMPORTS: [sys.executable, "-c", _IMPORTS],
            "swarm --help": [*swarm, "--help"],
            "swarm submit": [*swarm, "submit", "steps=0 latency=0", *daemon.flags],
        }
        times = {name: [] for name in lines}
        for _ in range(21):
            for name, line in lines.items():
                began = time.monotonic()
                subprocess.run(line, cwd=source, check=True, stdout=subprocess.DEVNULL)
                times[name].append(time.monotonic() - began)
    bare = median(times.pop(_IMPORTS))
    for name, samples in times.items():
        yield f"{name} takes {median(samples) * 1000:.0f} ms, {median(samples) / bare:.2f} times `{_IMPORTS}`"


def restart(url: str, source: Path) -> Figures:
    """From the start of the process until its socket listens, after a kill with 10,000 runs in flight."""
    with rig.scratch() as folder:
        with rig.daemon(url, folder, source=source) as daemon:
            daemon.start("steps=1 latency=0 hold=1", ids := rig.new_ids(MANY))
            rig.await_held(url, MANY)
        rig.ask_mock(url, "release")
        time.sleep(2)  # for the mock to close the dead connections
        began = time.monotonic()
        with rig.daemon(url, folder, source=source) as daemon:
            ready = time.monotonic() - began
            rig.await_held(url, MANY)
            rig.ask_mock(url, "release")
            daemon.check(ids, 1)
    yield f"with {MANY:,} unfinished runs it is ready in {ready:.2f} s, and all complete"


MEASURES = {
    each.__name__: each for each in (growth, graph_session, wakes, in_flight, backlog, idle, latency, commands, restart)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=MEASURES, help=f"{', '.join(MEASURES)}; by default all")
    parser.add_argument("--beside", type=Path, help="another checkout of swarm to measure too, such as a release")
    options = parser.parse_args()
    sources = {"": rig.ROOT} | ({"  beside: ": options.beside} if options.beside else {})
    for name in options.measures:
        for label, source in sources.items():
            with rig.mock() as url:
                for figure in MEASURES[name](url, source):
                    print(label + figure, flush=True)


if __name__ == "__main__":
    main()
