"""Runs one command and spools its output and exit status, even if the daemon dies meanwhile.

A script of its own: `keeper.py wait|detach FOLDER SECONDS CHARACTERS COMMAND...`. It also runs on SSH hosts, so it
keeps to Python 3.8's standard library. SIGTERM stops the command, and nothing that the command started outlives it.

The files in FOLDER:
- `lock`: held from before the keeper starts until it ends, so whether it lives is known without trusting `pid`.
- `afterwards`: optional, a command that stops what is not the keeper's descendant. Its words are separated by NUL.
- `output`: the head as it comes, the tail at the end. It has `STRAYS` if the command left processes behind.
- `tail`: the tail so far, while a command with more than a head runs.
- `status`: written last. A number, `timeout` or `stopped`.
"""

# Importing pathlib and contextlib would double the start-up time.
# ruff: noqa: PTH104, PTH108, PTH110, PTH112, PTH123, PTH208, SIM105
from __future__ import annotations

import codecs
import fcntl
import os
import select
import signal
import sys
import time

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR")
MARK = "SWARM_COMMAND"
STRAYS = "<swarm:left-running>"
_TAIL_SECONDS = 0.5
_STRAY_SECONDS = 0.1
_PR_SET_CHILD_SUBREAPER = 36
_KILL_SECONDS = 3
_AFTERWARDS_SECONDS = 30


def clean_environment() -> dict[str, str]:
    """What a subprocess inherits: no keys, tokens or sockets, whatever they are called."""
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def publish(path: str, text: str) -> None:
    with open(f"{path}.{os.getpid()}", "wb") as file:
        file.write(text.encode())
    os.rename(file.name, path)


def is_kept(folder: str) -> bool:
    """Whether a living process holds the folder's lock."""
    try:
        with open(f"{folder}/lock", "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def is_running(folder: str) -> bool:
    return is_kept(folder) and not os.path.exists(f"{folder}/status")


def output_of(folder: str) -> str:
    return read(f"{folder}/output") + read(f"{folder}/tail")


def ask_to_stop(folder: str) -> bool:
    """Signal the keeper of `folder`. Gives whether there still is one."""
    if (kept := is_kept(folder)) and (pid := read(f"{folder}/pid")):
        _signal(int(pid), signal.SIGTERM)
    return kept


def clear_up(folder: str) -> None:
    """Finish for a keeper that was killed itself. The command's processes are known by a mark that they inherit."""
    mark, deadline = f"\0{MARK}={folder}\0", time.monotonic() + _KILL_SECONDS
    while time.monotonic() < deadline:
        marked = [pid for pid in _processes() if mark in "\0" + read(f"/proc/{pid}/environ")]
        if not sum(_signal(pid, signal.SIGKILL) for pid in marked):
            break
        time.sleep(0.005)
    _run_afterwards(folder)
    publish(f"{folder}/status", "stopped")


class _Output:
    def __init__(self, path: str, limit: int) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._half = self._room = max(limit // 2, 1)
        self._tail = ""
        self._beyond_head = 0
        self._tail_path = f"{path.rpartition('/')[0]}/tail"
        self._shown, self._shown_at = 0, time.monotonic()

    def add(self, data: bytes) -> None:
        text = self._decoder.decode(data, final=not data)
        head, rest = text[: self._room], text[self._room :]
        if head:
            os.write(self._file, head.encode())
        self._room -= len(head)
        self._beyond_head += len(rest)
        self._tail += rest
        if len(self._tail) > 2 * self._half:
            self._tail = self._tail[-self._half :]

    def show_tail(self) -> bool:
        """Publish the tail now and then. Gives whether some of it has yet to be published."""
        if self._shown < self._beyond_head and time.monotonic() > self._shown_at + _TAIL_SECONDS:
            publish(self._tail_path, self._marked_tail())
            self._shown, self._shown_at = self._beyond_head, time.monotonic()
        return self._shown < self._beyond_head

    def close(self, ending: str) -> None:
        self.add(b"")
        if self._shown:
            os.unlink(self._tail_path)
        os.write(self._file, (self._marked_tail() + ending).encode())

    def _marked_tail(self) -> str:
        tail = self._tail[-self._half :]
        cut = self._beyond_head - len(tail)
        return f"\n[{cut} characters cut: limits.kept_output_chars]\n{tail}" if cut else tail


def keep(folder: str, seconds: float, limit: int, command: list[str]) -> None:
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    _adopt_orphans()
    output = _Output(f"{folder}/output", limit)
    publish(f"{folder}/pid", str(os.getpid()))
    child, pipe = _start(command, folder)
    try:
        status = _watch(child, pipe, signals, output, time.monotonic() + seconds)
        # Any other program is a sandbox or an engine, which has helpers of its own and reports strays from inside.
        strays = status.isdigit() and command[0] == "/bin/sh" and _has_children()
    finally:
        _kill_descendants(child)
        _run_afterwards(folder)
    if select.select([pipe], [], [], 0)[0]:
        output.add(os.read(pipe, 1 << 20))
    output.close(STRAYS * strays)
    publish(f"{folder}/status", status)


def _adopt_orphans() -> None:
    """Become the parent of whatever detaches itself, in place of init."""
    if sys.platform == "linux":
        try:
            import ctypes
        except ImportError:
            return
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _start(command: list[str], folder: str) -> tuple[int, int]:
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
        _raise_oom_score()
        os.execvpe(command[0], command, {**os.environ, MARK: folder})
    except OSError as error:
        os.write(2, f"{command[0]}: {error.strerror}\n".encode())
    finally:
        os._exit(127)


def _raise_oom_score() -> None:
    """When memory runs out, the kernel should take the command and not the daemon."""
    try:
        with open("/proc/self/oom_score_adj", "wb") as score:
            score.write(b"1000")
    except OSError:
        pass


def _watch(child: int, pipe: int, signals: int, output: _Output, deadline: float) -> str:
    sources = [pipe, signals]
    while (left := deadline - time.monotonic()) > 0:
        ready, _, _ = select.select(sources, [], [], min(left, _TAIL_SECONDS if output.show_tail() else 3600))
        if pipe in ready:
            output.add(data := os.read(pipe, 65536))
            sources = sources if data else [signals]
        if signals in ready:
            received = os.read(signals, 65536)
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    status = ended[1]
                    return str(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))
            if signal.SIGTERM in received:
                return "stopped"
    return "timeout"


def _has_children() -> bool:
    """One that the command has just killed gets a moment to go."""
    deadline = time.monotonic() + _STRAY_SECONDS
    try:
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.005)
    except ChildProcessError:
        return False
    return True


def _kill_descendants(group: int) -> None:
    """Kill the process group, then each generation of those who left it, as they become this process's children."""
    _signal(-group, signal.SIGKILL)
    deadline, me = time.monotonic() + _KILL_SECONDS, str(os.getpid())
    while time.monotonic() < deadline:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        for pid in _processes():
            if read(f"/proc/{pid}/stat").rpartition(")")[2].split()[1:2] == [me]:
                _signal(pid, signal.SIGKILL)
                _signal(-pid, signal.SIGKILL)
        time.sleep(0.002)


def _run_afterwards(folder: str) -> None:
    if words := read(f"{folder}/afterwards"):
        import subprocess

        try:
            subprocess.run(words.split("\0"), capture_output=True, timeout=_AFTERWARDS_SECONDS)
        except (OSError, subprocess.TimeoutExpired):
            pass


def _processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()] if os.path.isdir("/proc") else []


def _signal(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


if __name__ == "__main__":
    if sys.argv[1] == "wait" or not os.fork():
        keep(sys.argv[2], float(sys.argv[3]), int(sys.argv[4]), sys.argv[5:])
