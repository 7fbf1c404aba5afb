"""Showing a tree's approval requests to the person who started it with `swarm run`."""

import asyncio
import os
import select
import sys
import termios
from contextlib import suppress
from functools import partial
from typing import Any

from swarm.cli.common import Ask, note
from swarm.core.errors import Refused, Unavailable
from swarm.core.text import Json
from swarm.core.wakeup import Wakeup
from swarm.features.approvals.commands import describe, person
from swarm.features.approvals.request import commands_for

_POLL_SECONDS = 5.0  # events stop when the daemon restarts
_TYPING_SECONDS = 0.5


class ApprovalPrompter:
    """Asks on a terminal, one request at a time. Anywhere else it says which command answers."""

    def __init__(self, ask: Ask, run: str) -> None:
        self._call = partial(ask_once, ask)
        self._run = run
        self._shown: set[str] = set()
        self._wakeup = Wakeup()
        self._held: list[str] | None = None  # progress that would scroll an open prompt away

    def look(self) -> None:
        self._wakeup.set()

    def progress(self, line: str) -> None:
        if self._held is None:
            note(line)
        else:
            self._held.append(line)

    async def attend(self) -> None:
        while True:
            with suppress(Unavailable, TimeoutError):
                while fresh := [each for each in await self._open() if each["id"] not in self._shown]:
                    await self._present(fresh[0])
                    self._shown.add(fresh[0]["id"])
            await self._wakeup.wait(_POLL_SECONDS)

    async def _present(self, request: Json) -> None:
        id = request["id"]
        note(f"\n{describe(request)}")
        line = await self._prompt(request) if _at_terminal() else ""
        if line == "":
            note(f"Waiting for {commands_for(request['kind'], id)}.")
        elif line is None:
            note("\nThat request is no longer open.")
        else:
            verb, words = decision(request, line.strip())
            fields = {{"answer": "text", "deny": "reason", "approve": "grant"}[verb]: words} if words else {}
            try:
                await self._call(f"approvals.{verb}", id=id, by=person(), **fields)
            except Refused as error:
                note(str(error))

    async def _prompt(self, request: Json) -> str | None:
        """A line, which is empty at the end of input. `None` if the request closed first."""
        termios.tcflush(0, termios.TCIFLUSH)  # what was typed before the request was shown does not answer it
        print(prompt_for(request), end=" ", file=sys.stderr, flush=True)
        held: list[str] = []
        self._held = held
        try:
            while not (await asyncio.to_thread(select.select, [0], [], [], _TYPING_SECONDS))[0]:
                if all(each["id"] != request["id"] for each in await self._open()):
                    return None
            return os.read(0, 65536).decode(errors="replace")
        finally:
            self._held = None
            for line in held:
                note(line)

    async def _open(self) -> list[Json]:
        return list(await self._call("approvals.list", id=self._run))


async def ask_once(ask: Ask, op: str, **fields: Any) -> Any:
    (value,) = [value async for value in ask(op, **fields)]
    return value


def prompt_for(request: Json) -> str:
    if request["kind"] == "question":
        return "Your answer (none to decline):"
    return f"Run it? [y/N, {'session, always, ' if request.get('grantable') else ''}or say why not]"


def decision(request: Json, line: str) -> tuple[str, str]:
    """What a typed line means: `approve`, `deny` or `answer`, and the grant, reason or answer that goes with it."""
    if request["kind"] == "question":
        return "answer" if line else "deny", line
    if line.lower() in ("y", "yes"):
        return "approve", ""
    if line.lower() in ("session", "always") and request.get("grantable"):
        return "approve", line.lower()
    return "deny", "" if line.lower() in ("n", "no") else line


def _at_terminal() -> bool:
    if not (os.isatty(0) and os.isatty(2)):
        return False
    with suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()  # a background job that reads is stopped
    return True
