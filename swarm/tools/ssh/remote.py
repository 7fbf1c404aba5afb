"""The far end of the `ssh` back end. It is sent with each request: Python 3.8's standard library only."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from swarm.tools.keeper import ask_to_stop, clean_environment, clear_up, is_running, keep, output_of, read
from swarm.tools.transfer import answer
from swarm.tools.workspace import perform

_FORGOTTEN_SECONDS = 30 * 86400


def main() -> None:
    """Answer one request. A command's spool goes only when the daemon says that it has stored the outcome."""
    verb, request = json.loads(sys.stdin.buffer.readline())
    if verb in ("transfer", "files"):
        request["root"] = str(_root(request))
        _answer(answer(request) if verb == "transfer" else perform(request))
        return
    top = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "swarm-spool"
    top.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder := top / request["token"]).mkdir(exist_ok=True)
    if verb in ("run", "start"):
        _run(folder, request, wait=verb == "run")
    if verb in ("start", "look") and is_running(str(folder)):
        _answer({"output": output_of(str(folder)), "status": ""})
        return
    try:
        _stop(folder)
    except OSError:
        sys.exit(os.EX_IOERR)  # not 1, which the daemon takes to mean that nothing was done
    _answer({"output": output_of(str(folder)), "status": read(f"{folder}/status")})
    # The folder of a command that never began stays, so that its request does nothing if it comes late.
    if sys.stdin.buffer.readline() and (folder / "pid").exists():
        shutil.rmtree(folder, ignore_errors=True)
    for other in top.iterdir():
        with suppress(OSError):
            if other.stat().st_mtime < time.time() - _FORGOTTEN_SECONDS:
                shutil.rmtree(other)


def _root(request: dict[str, Any]) -> Path:
    return Path.home() / Path(request["root"]).expanduser()


def _run(folder: Path, request: dict[str, Any], wait: bool) -> None:
    (root := _root(request)).mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (folder / "stop").exists():
            return
        if not (keeper := os.fork()):
            try:
                _detach(root, {**clean_environment(), **request["env"]})
                keep(str(folder), request["seconds"], request["characters"], request["command"])
            finally:
                os._exit(0)
    if wait:
        os.waitpid(keeper, 0)


def _detach(root: Path, env: dict[str, str]) -> None:
    os.setsid()
    os.chdir(root)
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nothing, stream)
    os.environ.clear()
    os.environ.update(env)


def _stop(folder: Path) -> None:
    (folder / "stop").touch()
    while ask_to_stop(str(folder)):
        time.sleep(0.01)
    if not (folder / "status").exists():
        clear_up(str(folder))


def _answer(value: object) -> None:
    # On a line of its own and marked, as a login script may print too.
    print(f"\nswarm:{json.dumps(value)}", flush=True)
