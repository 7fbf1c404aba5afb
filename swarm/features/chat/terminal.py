"""`swarm chat`."""

import asyncio
import re
import secrets
import shlex
import signal
from collections import deque
from contextlib import aclosing, suppress
from functools import partial
from typing import Annotated, Any

import typer
import uvloop

from swarm.cli.common import Ask, note
from swarm.cli.options import AgentName, SessionName
from swarm.cli.run import reach
from swarm.client import Client, Disconnected
from swarm.client.files import attached
from swarm.core.errors import Conflict, Refused, SwarmError, Unavailable
from swarm.core.task import new_id
from swarm.core.text import Json
from swarm.daemon.services import cancel_all
from swarm.features.approvals.commands import describe, person
from swarm.features.approvals.terminal import ask_once, decision, prompt_for
from swarm.features.chat.keyboard import Keyboard
from swarm.features.chat.screen import Screen
from swarm.features.chat.slash import HELP, parse, parse_lookup

_POLL_SECONDS = 2.0  # a request can be settled elsewhere, and events stop when the daemon restarts
_GOING_ON = ("continue", "approve", "deny", "answer", "retry", "compact")  # the commands that a run follows
_ATTACH = re.compile(r"\s*/attach(?:\s+(.*?))?\s*", re.IGNORECASE)
_ATTACH_HELP = "/attach: send a file with your next message: attach PATH"


def chat(
    agent: AgentName = None,
    session: SessionName = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Do not show tool calls.")] = False,
) -> None:
    """Talk to an agent: through the daemon if it is up, else in this process.

    /help lists the commands. Alt-Enter starts a new line.
    A line typed during a run steers it. Ctrl-C stops the run; Ctrl-D leaves.
    """
    uvloop.run(_chat(agent, _new_session() if session is None else session, Screen(quiet)))


async def _chat(agent: str | None, session: str, screen: Screen) -> None:
    async with Client() as client, reach(client) as ask:
        await _ChatSession(client, ask, agent, session, screen).run()


def _new_session() -> str:
    return f"terminal-{secrets.token_hex(4)}"


class _ChatSession:
    def __init__(self, client: Client, ask: Ask, agent: str | None, session: str, screen: Screen) -> None:
        self._client, self._ask, self._agent, self._session, self._screen = client, ask, agent, session, screen
        self._call = partial(ask_once, ask)
        self._keyboard = Keyboard()
        self._pending: deque[str] = deque()  # lines that came too late to steer
        self._attachments: list[Json] = []  # for the next message
        self._interrupted = asyncio.Event()
        self._run_changed = asyncio.Event()  # the run has been stored, or may be waiting for a person
        self._leaving = False
        self._model: str | None = None  # that /model has chosen

    async def run(self) -> None:
        past = await self._call("chat.history", agent=self._agent, session=self._session)
        note(f"Talking to {past['agent']} in session {self._session}. /help lists the commands; Ctrl-D leaves.")
        self._screen.recall(past["runs"])
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt, number)
        self._model = past.get("model")
        self._keyboard.start_editing(past.get("typed", ()), [*HELP, "attach"])
        while not self._leaving and (line := await self._next_line()) is not None:
            try:
                await self._handle(line)
            except SwarmError as error:
                self._screen.note(str(error))
        agent = f" --agent {self._agent}" if self._agent else ""
        note(f"\nTo go on: swarm chat{agent} --session {self._session}")

    def _interrupt(self, number: int) -> None:
        self._leaving = self._leaving or number != signal.SIGINT
        self._interrupted.set()

    async def _next_line(self) -> str | None:
        self._interrupted.clear()
        if self._pending:
            return self._pending.popleft()
        await self._show_posts()
        typed = asyncio.create_task(self._keyboard.prompt("> "))
        interrupted = asyncio.create_task(self._interrupted.wait())
        while not (await asyncio.wait([typed, interrupted], timeout=_POLL_SECONDS, return_when="FIRST_COMPLETED"))[0]:
            await self._show_posts()
        await cancel_all([typed, interrupted])  # the editor puts the terminal back as it was
        return None if typed.cancelled() else typed.result()

    async def _show_posts(self) -> None:
        with suppress(SwarmError):  # the daemon may be restarting
            if posts := await self._call("chat.posts", agent=self._agent, session=self._session):
                async with self._keyboard.paused():
                    self._screen.say("\n".join(f"[{post['at']}] {post['text']}" for post in posts))

    async def _handle(self, line: str) -> None:
        if found := _ATTACH.fullmatch(line):
            self._attach(found[1])
            return
        if command := parse(line) or parse_lookup(line):
            answer = await self._command(line)
            if answer["task"] and command.name in _GOING_ON:
                await self._follow(answer["task"])
            line = answer.get("prompt") or ""
        if line.strip():
            files, self._attachments = attached(self._attachments), []
            await self._follow({"id": new_id(), "prompt": line, "session": self._session} | files)

    def _attach(self, path: str | None) -> None:
        """A terminal quotes or escapes the path of a file that is dropped on it."""
        if not path:
            raise Refused(_ATTACH_HELP)
        with suppress(ValueError):
            if path.startswith(("'", '"')) or "\\" in path:
                (path,) = shlex.split(path)
        self._attachments += attached([path])["attachments"]
        self._screen.note(f"{path} goes with your next message.")

    async def _command(self, line: str) -> Json:
        answer: Json = await self._call(
            "chat.command", text=line, agent=self._agent, session=self._session, by=person()
        )
        if answer["reply"]:
            self._screen.say(answer["reply"])
        if (command := parse(line)) and command.name == "help":
            self._screen.say(_ATTACH_HELP)
        self._model = answer.get("model", self._model)
        if command and command.name == "new":
            self._session, self._model = _new_session(), None
        return answer

    async def _follow(self, task: Json) -> None:
        """Show a run to its end. Meanwhile put its requests to the person, and take what they type."""
        self._run_changed.clear()
        watching = asyncio.create_task(self._watch(task))
        watching.add_done_callback(lambda _: self._run_changed.set())
        request: Json | None = None
        try:
            await self._run_changed.wait()  # until it is stored
            while not watching.done():
                self._run_changed.clear()
                if self._interrupted.is_set():
                    self._interrupted.clear()
                    await self._call("cancel", id=task["id"], reason="interrupted at the terminal")
                with suppress(Unavailable):
                    request = self._present(await self._call("approvals.list", id=task["id"]), request)
                # Piped lines wait for their turn, which comes early only for a request.
                if typed := await self._wait(watching, listen=bool(request) or self._keyboard.is_terminal):
                    await self._handle_during_run(task["id"], request, typed.result())
            watching.result()
        finally:
            watching.cancel()

    async def _watch(self, task: Json) -> None:
        try:
            model = {"model": self._model} if self._model else {}
            async with aclosing(self._ask("run", task=task, agent=self._agent, **model)) as events:
                async for event in events:
                    self._screen.show(event)
                    if event["type"] in ("accepted", "waiting"):
                        self._run_changed.set()
        except Disconnected:
            self._screen.note("The daemon went away. The run goes on when it is back; still waiting.")
            self._run_changed.set()
            self._screen.show({"type": "result", "result": await self._client.outcome(task["id"], None)})

    async def _wait(self, watching: asyncio.Task[None], *, listen: bool) -> asyncio.Task[str | None] | None:
        """Wait for the run to end or change, for a signal, or for a line. Gives the task that read a line, if any."""
        typed = asyncio.create_task(self._keyboard.line()) if listen else None
        waits = [asyncio.create_task(each.wait()) for each in (self._run_changed, self._interrupted)]
        either: list[asyncio.Task[Any]] = [*waits, *([typed] if typed else [])]
        await asyncio.wait([watching, *either], timeout=_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        was_read = typed is not None and typed.done()
        for each in either:
            each.cancel()
        return typed if was_read else None

    def _present(self, requests: list[Json], shown: Json | None) -> Json | None:
        """The request that the next line answers."""
        if shown in requests:
            return shown
        if not requests:
            return None
        self._keyboard.discard()  # what was typed before a request was shown does not answer it
        self._screen.note(f"{describe(requests[0])}\n{prompt_for(requests[0])}")
        return requests[0]

    async def _handle_during_run(self, run: str, request: Json | None, line: str | None) -> None:
        line = (line or "").strip()  # the end of input denies a request
        try:
            if found := _ATTACH.fullmatch(line):
                self._attach(found[1])
                return
            is_command = parse(line) or parse_lookup(line)
            if is_command and not (line := (await self._command(line)).get("prompt") or ""):
                return
            if request:
                verb, words = decision(request, line)
                await self._command(f"/{verb} {request['id']} {words}")
            elif line:
                await self._call("steer", id=run, text=line, **attached(self._attachments))
                self._attachments = []
                self._screen.note("(The agent reads that next.)")
        except Conflict:
            self._pending.append(line)
        except SwarmError as error:
            self._screen.note(str(error))
