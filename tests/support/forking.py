"""Starts `python -m swarm` by forking an interpreter that has imported the daemon, where most of a start goes.

The child is a process of its own, with its own environment, folder and streams, and ends as any interpreter does.
It imports the command itself. SWARM_TEST_FORK=0 starts a new interpreter each time.
"""

import atexit
import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib import import_module

_IMPORTED = ("aiohttp", "typer", "swarm.config.load", "swarm.store.sqlite", "swarm.daemon.serve")
_READ_AT_START = ("PYTHON", "LANG", "LC_", "SSL_", "LD_", "HOME")


def read_at_start(env):
    """The variables that come too late for an interpreter that is running."""
    return tuple(sorted((name, value) for name, value in env.items() if name.startswith(_READ_AT_START)))


@cache
def _server(variables):
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)  # its children's streams cannot seek
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        process = subprocess.Popen(command, env=dict(variables), pass_fds=[theirs.fileno()], **pipes)
    assert process.stdout.readline(), process.stderr.read().decode()
    atexit.register(process.communicate)
    return ours


class Forked:
    """What the tests use of `subprocess.Popen`. Without a `log` for its output, call `communicate`."""

    def __init__(self, words, cwd, env, log=None):
        self.args, self.returncode = words, None
        self.stdin = self.stdout = self.stderr = None
        if log:
            streams = [os.open(os.devnull, os.O_RDONLY), os.dup(log.fileno()), os.dup(log.fileno())]
        else:
            input, out, err = os.pipe(), os.pipe(), os.pipe()
            self.stdin, self.stdout, self.stderr = os.fdopen(input[1], "w"), os.fdopen(out[0]), os.fdopen(err[0])
            streams = [input[0], out[1], err[1]]
        self._reports, reporter = os.pipe()
        order = json.dumps({"words": words, "cwd": str(cwd), "env": env}).encode()
        socket.send_fds(_server(read_at_start(env)), [order], [*streams, reporter])
        for each in (*streams, reporter):
            os.close(each)
        self.pid = int(os.read(self._reports, 16))

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self._reports], [], [], timeout)[0]:
            self.returncode = int(os.read(self._reports, 16))
            os.close(self._reports)
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def communicate(self, input, timeout):
        def feed():
            with suppress(BrokenPipeError), self.stdin:
                self.stdin.write(input)

        with ThreadPoolExecutor(3) as pool:
            pool.submit(feed)
            outputs = pool.submit(self.stdout.read), pool.submit(self.stderr.read)
            try:
                self.wait(timeout)
            finally:
                self.kill()
        return tuple(each.result() for each in outputs)

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _fork_for_each_order(orders):
    """Returns only in a child. Each has a parent of its own, which reports its process id and then its exit code."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while 0 not in select.select([0, orders], [], [])[0]:  # standard input closes when the tests end
        order, descriptors, *_ = socket.recv_fds(orders, 1 << 20, 4)
        *streams, reporter = descriptors
        if not os.fork():
            orders.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            if child := os.fork():
                _report(child, streams, reporter)
            for number, each in enumerate(streams):
                os.dup2(each, number)
        for each in descriptors:
            os.close(each)
        if orders.fileno() < 0:
            return json.loads(order)
    sys.exit()


def _report(child, streams, reporter):
    try:
        for each in (0, 1, 2, *streams):
            os.close(each)
        os.write(reporter, b"%16d" % child)
        os.write(reporter, b"%16d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    finally:
        os._exit(0)


def _main():
    for name in _IMPORTED:
        import_module(name)
    wire = import_module("swarm.daemon.wiring").checked_tools
    wire(import_module("swarm.config.root").Config(), import_module("swarm.features").FEATURES)
    gc.freeze()
    print("ready", flush=True)
    order = _fork_for_each_order(socket.socket(fileno=int(sys.argv[1])))
    os.chdir(order["cwd"])
    os.environ.clear()
    os.environ.update(order["env"])
    time.tzset()
    sys.path.insert(0, order["cwd"])
    sys.argv[1:] = order["words"]
    runpy.run_module("swarm", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _main()
