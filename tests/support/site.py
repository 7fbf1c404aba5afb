"""One installation of swarm in a temporary folder, driven as a user would."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import yaml

from swarm import Runtime
from swarm.config.home import Home, socket_address
from swarm.core.errors import error_from
from swarm.daemon.wiring import Extension, Wiring, checked_tools
from swarm.features import FEATURES
from swarm.store import journal, open_store
from tests.support.forking import Forked, read_at_start
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
_NOT_INHERITED = ("SWARM_", "OPENAI_", "ANTHROPIC_", "XDG_", "NOTIFY_SOCKET", "JOURNAL_STREAM")


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


class Site:
    def __init__(self, folder, model, store="sqlite"):
        self.folder, self.model, self.store = folder, model, store
        self.home = Home(folder / "home")
        self.config = folder / "agents.yaml"
        self.workspace = folder / "work"
        self.workspace.mkdir(parents=True)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self.env |= {"SWARM_HOME": str(self.home.path), "PYTHONPATH": str(ROOT), "XDG_CONFIG_HOME": str(folder / "xdg")}
        self._usual_start = read_at_start(self.env)
        self.daemon = self.node = None
        self._processes, self._stop_node = [], None
        self.configure()

    def configure(self, main=None, **top):
        """Write agents.yaml: the scripted model and the agent `main`, with these changes."""
        base = {
            "models": {"default": {"base_url": self.model.url, "model": "scripted"}},
            "agents": {"main": {"workspace": "work", "skills": {"learn": False}}},
        } | ({} if self.store == "sqlite" else {"store": self.store})
        self.config.write_text(yaml.safe_dump(merged(merged(base, top), {"agents": {"main": main or {}}})))

    def spawn(self, *words, launcher=("-m", "swarm"), **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL} | options
        command = [sys.executable, *launcher, *map(str, words)]
        self._processes.append(subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **options))
        return self._processes[-1]

    def _fork(self, words, log=None):
        """A quicker `spawn`. Gives `None` if the test needs a new interpreter."""
        is_usual = read_at_start(self.env) == self._usual_start and not (self.folder / "swarm").exists()
        if not is_usual or os.environ.get("SWARM_TEST_FORK") == "0":
            return None
        self._processes.append(Forked([*map(str, words)], self.folder, self.env, log))
        return self._processes[-1]

    def cli(self, *words, code=0, input="", timeout=120):
        """Run the real command, and check its exit code."""
        process = self._fork(words) or self.spawn(*words, stdin=subprocess.PIPE)
        out, err = process.communicate(input, timeout=timeout)
        assert process.returncode == code, f"exit {process.returncode}\n{out}\n{err}"
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(words, code, out, err)

    def json(self, *words, code=0):
        return json.loads(self.cli(*words, "--json", code=code).stdout)

    def serve(self, *words, **options):
        """Start `swarm serve` as a process of its own, and wait until it answers."""
        with (self.folder / "daemon.log").open("a") as log:
            forked = None if options else self._fork(["serve", *words], log)
            self.daemon = forked or self.spawn("serve", *words, stdout=log, stderr=log, **options)
        eventually(lambda: self.daemon.poll() is not None or self.is_up())
        assert self.daemon.poll() is None, self.log
        return self.daemon

    def start(self, tools=(), only=(), features=FEATURES):
        """Start the daemon on a thread of this process, which is quicker, with any further tools for every agent."""
        started = Future()

        async def provide(run):
            run.tools |= {each.name: each for each in tools}

        async def wire(node):
            node.harness.hooks.provide_tools.append(provide)

        async def work():
            stop, first = asyncio.Event(), Extension(Wiring(tools=lambda _: tools, start=wire))
            async with Runtime(self.config, home=self.home.path, agents=only, features=[first, *features]) as runtime:
                started.set_result((runtime.node, asyncio.get_running_loop(), stop))
                await stop.wait()
                await runtime.node.supervisor.drain(0)

        def main():
            try:
                asyncio.run(work())
            except BaseException as error:
                started.set_exception(error)

        thread = threading.Thread(target=main, daemon=True)
        thread.start()
        self.node, self.loop, stop = started.result()
        self._stop_node = lambda: (self.loop.call_soon_threadsafe(stop.set), thread.join())

    def inside(self, coroutine):
        """Run a coroutine in the daemon that `start` started."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(60)

    def kill(self):
        self.daemon.kill()
        self.daemon.wait()

    def stop(self):
        if self._stop_node:
            self._stop_node()
            self._stop_node = None
        else:
            self.daemon.send_signal(signal.SIGTERM)
            assert self.daemon.wait(60) == 0, self.log

    @property
    def log(self):
        return (self.folder / "daemon.log").read_text()

    def is_up(self):
        with suppress(OSError):
            return self.ask("runs", limit=1) is not None
        return False

    def ask(self, op, /, **fields):
        """One operation over the daemon's socket."""
        with socket.socket(socket.AF_UNIX) as connection, socket_address(self.home.socket) as address:
            connection.connect(address)
            connection.sendall(json.dumps({"op": op, **fields}).encode() + b"\n")
            if not (line := connection.makefile().readline()):
                raise ConnectionResetError
        answer = json.loads(line)
        if "error" in answer:
            raise error_from(answer["error"], answer["message"])
        return answer["value"]

    def submit(self, prompt, agent=None, **task):
        return self.ask("submit", task={"prompt": prompt, **task}, agent=agent)["id"]

    def admit(self, task, origin, deliver=()):
        """Store a task for `main` as one of swarm's own sources would."""

        async def admit():
            return await self.node.store.write(self.node.intake.admit, "main", task, origin, deliver)

        return self.inside(admit())

    def show(self, id):
        return self.ask("show", id=id)

    def wait(self, id):
        result = self.ask("wait", id=id, timeout=120)
        assert result["finished"], result
        return result

    def run(self, prompt, agent=None, **task):
        return self.wait(self.submit(prompt, agent, **task))

    def read(self, operation, *arguments):
        """Run a read operation on the store, whether or not the daemon is up."""

        async def read():
            store = await open_store(yaml.safe_load(self.config.read_text()).get("store", "sqlite"), self.home)
            try:
                return await store.read(operation, *arguments)
            finally:
                await store.close()

        return asyncio.run(read())

    def execute(self, sql, *values):
        """Change some rows behind the daemon's back."""

        async def write():
            store = await open_store(self.store, self.home)
            try:
                assert await store.write(lambda tx: tx.run(sql, *values))
            finally:
                await store.close()

        asyncio.run(write())

    def entries(self, id):
        """The journal of a run's session."""
        return [line.entry for line in self.read(journal.lines_of_run, id, True)]

    def close(self):
        if self._stop_node:
            self.stop()
        for process in self._processes:
            process.kill()
            process.wait()
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                stream.close()


def toolbox_of(config):
    """Check a configuration as `swarm check` does."""
    return checked_tools(config, FEATURES)[0]


def warnings_of(config):
    return checked_tools(config, FEATURES)[1]
