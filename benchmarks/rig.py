"""Starts the mock and the contenders, and measures their processes."""

import asyncio
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import Popen

import psutil
import uvloop

from swarm import Client

ROOT = Path(__file__).parent.parent
CONTENDERS = Path(__file__).with_name("contenders")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_CALLERS = 2000  # connections to the daemon's socket at once


@contextmanager
def process(*command: object, env: dict | None = None, cwd: Path = ROOT, **options: object) -> Iterator[Popen]:
    """A process that inherits no keys and no tracing settings, and is killed at the end."""
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": f"{ROOT}:{CONTENDERS}"} | (env or {})
    with Popen([str(word) for word in command], cwd=cwd, text=True, env=env, **options) as started:
        try:
            yield started
        finally:
            started.kill()


@contextmanager
def mock() -> Iterator[str]:
    """The mock's base URL."""
    with process(sys.executable, "-m", "benchmarks.mock", stdout=subprocess.PIPE) as server:
        yield server.stdout.readline().strip()


def ask_mock(url: str, what: str = "state") -> dict:
    with _DIRECT.open(f"{url}/{what}", b"" if what == "release" else None) as response:
        return json.load(response)


def await_held(url: str, count: int) -> None:
    until(lambda: ask_mock(url)["held"] >= count, pause=0.05)


@contextmanager
def scratch(given: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield given or Path(folder)


def until(condition: Callable[[], object], seconds: float = 600, pause: float = 0.005) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"Gave up after {seconds} s, waiting for {condition}.")
        time.sleep(pause)


def new_ids(count: int) -> list[str]:
    return [secrets.token_hex(8) for _ in range(count)]


class Contender:
    """A process that does batches of runs."""

    def __init__(self, started: Popen) -> None:
        self.process = started

    def start(self, prompt: str, ids: list[str], again: bool = False) -> None:
        print(json.dumps({"prompt": prompt, "ids": ids, "again": again}), file=self.process.stdin, flush=True)

    def answers(self, ids: list[str]) -> list[str]:
        return json.loads(self.process.stdout.readline())

    def batch(self, steps: int, runs: int, latency_ms: int = 0) -> None:
        """Do so many runs at once, and check their answers."""
        self.start(f"steps={steps} latency={latency_ms}", ids := new_ids(runs))
        self.check(ids, steps)

    def check(self, ids: list[str], steps: int) -> None:
        if (answers := self.answers(ids)) != [f"done {steps}"] * len(ids):
            sys.exit(f"Wrong answers: {set(answers)}")

    def catch_up(self) -> None:
        """Do now whatever work the runs have left for later."""

    def cpu_seconds(self) -> float:
        """User and system time of all its threads and processes, those that have ended included."""
        # This is the clock that clock_getcpuclockid(3) names. /proc counts only in steps of 10 ms.
        return sum(time.clock_gettime(~each.pid << 3 | 2) + sum(each.cpu_times()[2:4]) for each in self._family())

    def megabytes(self, field: str = "VmRSS") -> float:
        """Resident memory of all its processes; `VmHWM` gives the peak."""
        statuses = [Path(f"/proc/{each.pid}/status").read_text() for each in self._family()]
        return sum(int(status.partition(f"{field}:")[2].split()[0]) for status in statuses) / 1024

    def _family(self) -> list[psutil.Process]:
        top = psutil.Process(self.process.pid)
        return [top, *top.children(recursive=True)]


class Daemon(Contender):
    """`swarm serve`, with tasks submitted and awaited over its socket."""

    def __init__(self, started: Popen, client: Client) -> None:
        super().__init__(started)
        self.client = client
        self.flags = "--home", client.home.path, "--config", client.home.path.with_name("agents.yaml")  # for commands

    def start(self, prompt: str, ids: list[str], again: bool = False) -> None:
        if not again:  # after a kill it needs no telling
            self.each(lambda id: self.client.submit(prompt, id=id), ids)

    def answers(self, ids: list[str]) -> list[str]:
        return [result.output for result in self.each(self.client.wait, ids)]

    def catch_up(self) -> None:
        self.call("memory.search", query="nothing")  # a search first brings the archive's index up to date

    def each(self, ask: Callable, ids: list[str]) -> list:
        async def all_at_once() -> list:
            async def one(id: str) -> object:
                async with callers:
                    return await ask(id)

            callers = asyncio.Semaphore(_CALLERS)
            return await asyncio.gather(*map(one, ids))

        return uvloop.run(all_at_once())

    def call(self, op: str, **fields: object) -> object:
        return uvloop.run(self.client.call(op, **fields))

    def is_up(self) -> bool:
        async def knock() -> bool:
            if connection := await self.client.connect():
                connection[1].close()
            return connection is not None

        return uvloop.run(knock())


@contextmanager
def script(name: str, python: object, url: str, folder: Path | None = None, env: dict | None = None):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with scratch(folder) as folder, process(python, CONTENDERS / name, url, folder, env=env, **pipes) as started:
        yield Contender(started)


def floor(url: str, folder: Path | None = None, env: dict | None = None):
    return script("floor.py", sys.executable, url, folder, env)


def configuration(url: str, **agent: object) -> dict:
    """Default durability. The budget, slots and window are raised to fit the workloads, and learning is off."""
    main = {"tools": ["lookup"], "budget": {"iterations": 900}, "skills": {"learn": False}}
    return {
        "plugins": [str(CONTENDERS / "lookup.py")],
        "limits": {"concurrent_runs": 10_000},
        "models": {"default": {"base_url": url, "model": "mock", "context_window": 1_000_000, "timeout": 3600}},
        "agents": {"main": main | agent},
    }


@contextmanager
def daemon(url: str, folder: Path | None = None, env: dict | None = None, config: dict | None = None, source=ROOT):
    """`source` is the checkout whose code it runs."""
    with scratch(folder) as folder, (folder / "log").open("w") as log:
        (file := folder / "agents.yaml").write_text(json.dumps(config or configuration(url)))
        command = sys.executable, "-m", "swarm", "serve", "--config", file, "--home", folder / "home"
        with process(*command, env=env, cwd=source, stderr=log) as started:
            serving = Daemon(started, Client(folder / "home", file))
            until(lambda: started.poll() is not None or serving.is_up())
            if started.poll() is not None:
                sys.exit(Path(log.name).read_text())
            yield serving
