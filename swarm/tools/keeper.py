"""Runs one command and spools its output and exit status, even if the daemon dies meanwhile.

A script of its own, on the standard library alone: `keeper.py FOLDER SECONDS BYTES COMMAND...`. In FOLDER it
writes `pid`, `output` (the head as it comes, the tail at the end) and, last, `status`: a number, `timeout` or
`stopped`. SIGTERM stops the command. Nothing of the command's process group outlives it.
"""

import os
import select
import signal
import sys
import time


def publish(path: str, text: str) -> None:
    file = os.open(path + ".new", os.O_WRONLY | os.O_CREAT, 0o600)
    os.write(file, text.encode())
    os.close(file)
    os.rename(path + ".new", path)  # noqa: PTH104 - importing pathlib would double the start-up time


class Output:
    def __init__(self, path: str, limit: int) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        self._half = self._room = limit // 2
        self._tail = b""
        self._beyond_head = 0

    def add(self, data: bytes) -> None:
        head, rest = data[: self._room], data[self._room :]
        if head:
            self._room -= os.write(self._file, head)
        self._beyond_head += len(rest)
        self._tail = (self._tail + rest)[-self._half :]

    def close(self) -> None:
        if cut := self._beyond_head - len(self._tail):
            os.write(self._file, f"\n[{cut} bytes cut: limits.tool_output_chars]\n".encode())
        os.write(self._file, self._tail)


def start(command: list[str]) -> tuple[int, int]:
    pipe, write_end = os.pipe()
    if child := os.fork():
        os.close(write_end)
        return child, pipe
    try:
        os.setsid()
        os.dup2(write_end, 1)
        os.dup2(write_end, 2)
        os.closerange(3, 65536)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        os.execvp(command[0], command)
    except OSError as error:
        os.write(2, f"{command[0]}: {error.strerror}\n".encode())
    os._exit(127)


def watch(child: int, pipe: int, signals: int, output: Output, deadline: float) -> str:
    sources = [pipe, signals]
    while (left := deadline - time.monotonic()) > 0:
        ready, _, _ = select.select(sources, [], [], left)
        if pipe in ready:
            output.add(data := os.read(pipe, 65536))
            sources = sources if data else [signals]
        if signals in ready:
            received = os.read(signals, 64)
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return str(os.waitstatus_to_exitcode(status))
            if signal.SIGTERM in received:
                os.kill(child, signal.SIGKILL)
                return "stopped"
    return "timeout"


def main(folder: str, seconds: str, limit: str, *command: str) -> None:
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    output = Output(f"{folder}/output", int(limit))
    publish(f"{folder}/pid", str(os.getpid()))
    child, pipe = start(list(command))
    try:
        status = watch(child, pipe, signals, output, time.monotonic() + float(seconds))
    finally:
        try:  # noqa: SIM105 - as above, for contextlib
            os.killpg(child, signal.SIGKILL)
        except ProcessLookupError:
            pass
    if select.select([pipe], [], [], 0)[0]:
        output.add(os.read(pipe, 1 << 20))
    output.close()
    publish(f"{folder}/status", status)


if __name__ == "__main__":
    main(*sys.argv[1:])
