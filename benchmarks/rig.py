"""Starts the mock and the contenders, and measures their processes."""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import uvloop

from swarm import Client

ROOT = Path(__file__).parent.parent
CONTENDERS = Path(__file__).with_name("contenders")


@contextmanager
def process(*command: object, **options: object) -> Iterator[subprocess.Popen]:
    with subprocess.Popen([str(word) for word in command], cwd=ROOT, text=True, **options) as started:
        try:
            yield started
        finally:
            started.kill()


@contextmanager
def mock() -> Iterator[str]:
    """The mock's base URL."""
    with process(sys.executable, "-m", "benchmarks.mock", stdout=subprocess.PIPE) as server:
        yield server.stdout.readline().strip()


class Contender:
    """A process that does batches of runs."""

    def __init__(self, started: subprocess.Popen) -> None:
        self.process = started

    def batch(self, prompt: str, runs: int) -> list[str]:
        print(json.dumps({"prompt": prompt, "runs": runs}), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def cpu_seconds(self) -> float:
        """User and system time of all its threads and processes."""
        return sum(sum(each.cpu_times()[:4]) for each in self._family())

    def peak_megabytes(self) -> float:
        statuses = [Path(f"/proc/{each.pid}/status").read_text() for each in self._family()]
        return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1024

    def _family(self) -> list[psutil.Process]:
        top = psutil.Process(self.process.pid)
        return [top, *top.children(recursive=True)]


class Daemon(Contender):
    """`swarm serve`, with tasks submitted and awaited over its socket."""

    def __init__(self, started: subprocess.Popen, client: Client) -> None:
        super().__init__(started)
        self.client = client

    def batch(self, prompt: str, runs: int) -> list[str]:
        async def all_at_once() -> list[str]:
            return [result.output for result in await asyncio.gather(*(self.client.run(prompt) for _ in range(runs)))]

        return uvloop.run(all_at_once())


@contextmanager
def script(name: str, url: str, python: object = sys.executable) -> Iterator[Contender]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with tempfile.TemporaryDirectory() as folder, process(python, CONTENDERS / name, url, folder, **pipes) as started:
        yield Contender(started)


@contextmanager
def daemon(url: str, wrapper: tuple[str, ...] = ("-m", "swarm")) -> Iterator[Daemon]:
    """Default durability. The budget, slots and window are raised to fit the workloads, and learning is off."""
    config = {
        "plugins": [str(CONTENDERS / "lookup.py")],
        "limits": {"concurrent_runs": 10_000},
        "models": {"default": {"base_url": url, "model": "mock", "context_window": 1_000_000}},
        "agents": {"main": {"tools": ["lookup"], "budget": {"iterations": 900}}},
    }
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        (file := Path(folder, "agents.yaml")).write_text(json.dumps(config))
        client = Client(Path(folder, "home"), file)
        with process(sys.executable, *wrapper, "serve", "--config", file, "--home", client.home.path, stderr=log) as up:
            while not client.home.socket.exists():
                if up.poll() is not None:
                    sys.exit(Path(log.name).read_text())
                time.sleep(0.01)
            yield Daemon(up, client)
