"""`swarm run`."""

import asyncio
import secrets
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
import uvloop

from swarm.cli.common import (
    EXIT_CODES,
    Ask,
    json_fields,
    note,
    queue_fields,
    say_result,
    task_fields,
    warn_of_other_config,
)
from swarm.cli.options import AgentName, AsJson, Attach, Iterations, Prompt, SchemaFile, SessionName, TaskId
from swarm.cli.progress import describe
from swarm.client import Client, Disconnected
from swarm.client.files import attached
from swarm.config.home import find_config
from swarm.core.errors import SwarmError
from swarm.core.text import Json
from swarm.features.approvals.terminal import ApprovalPrompter

_INTERRUPTS = signal.SIGINT, signal.SIGTERM


def run(
    prompt: Prompt,
    agent: AgentName = None,
    session: SessionName = None,
    id: TaskId = None,
    iterations: Iterations = None,
    schema: SchemaFile = None,
    attach: Attach = None,
    user: Annotated[str | None, typer.Option(help="On whose behalf it runs.")] = None,
    priority: Annotated[int | None, typer.Option(help="From -10 to 10, by default 5. Higher goes first.")] = None,
    not_before: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it may start: an ISO time, or such as 2h.")
    ] = None,
    deadline: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it fails if it has not ended, in the same form.")
    ] = None,
    metadata: Annotated[
        str | None, typer.Option(metavar="JSON", help="An object for tools, results and events.")
    ] = None,
    tree: Annotated[
        str | None, typer.Option(metavar="JSON", help="Caps on the whole tree: iterations, runs, tokens, cost.")
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Do not show the steps.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run one task to its end: through the daemon if it is up, else in this process. Ctrl-C cancels it.

    Exits 0 completed, 1 failed, 3 exhausted, 4 cancelled.
    """
    task = task_fields(prompt, session, secrets.token_hex(8) if id is None else id, iterations, schema)
    task |= queue_fields(user, priority, not_before, deadline) | attached(attach)
    task |= json_fields(metadata=metadata, tree=tree)
    raise typer.Exit(uvloop.run(_run(task, agent, quiet, as_json)))


async def _run(task: Json, agent: str | None, quiet: bool, as_json: bool) -> int:
    interrupted, output = asyncio.Event(), sys.stdout  # a worker in this process sends prints to its log
    for number in _INTERRUPTS:
        asyncio.get_running_loop().add_signal_handler(number, interrupted.set)
    async with Client() as client, reach(client) as ask:
        try:
            result = await _follow(ask, task, agent, quiet, interrupted)
        except Disconnected:
            result = await _wait_for_restart(client, task["id"], interrupted)
        with redirect_stdout(output):
            say_result(result, as_json)  # before this process's own worker stops, which may have work left to do
    return EXIT_CODES[result["status"]]


async def _follow(ask: Ask, task: Json, agent: str | None, quiet: bool, interrupted: asyncio.Event) -> Json:
    prompter = ApprovalPrompter(ask, task["id"])
    helpers: list[asyncio.Task[None]] = []
    try:
        async with aclosing(ask("run", task=task, agent=agent)) as events:
            async for event in events:
                if event["type"] == "accepted":
                    helpers.append(asyncio.create_task(_cancel_when(interrupted, ask, task["id"])))
                    helpers.append(asyncio.create_task(prompter.attend()))
                elif event["type"] == "waiting" and event["on"] != "child":
                    prompter.look()
                if not quiet and (line := describe(event)):
                    prompter.progress(line)
        return dict(event["result"])
    finally:
        for helper in helpers:
            helper.cancel()


async def _wait_for_restart(client: Client, id: str, interrupted: asyncio.Event) -> Json:
    note("The daemon went away. The run goes on when it is back; still waiting.")
    canceller = asyncio.create_task(_cancel_when(interrupted, client.stream, id))
    try:
        result = await client.outcome(id, None)
        if interrupted.is_set():
            await canceller  # it goes on to stop the commands that the daemon left
        return result
    finally:
        canceller.cancel()


async def _cancel_when(interrupted: asyncio.Event, ask: Ask, id: str) -> None:
    await interrupted.wait()
    note("Cancelling.")
    try:
        async for _ in ask("cancel", id=id, reason="interrupted at the terminal"):
            continue
    except Disconnected:
        pass  # `_wait_for_restart` asks again
    except SwarmError as error:
        note(f"Not cancelled: {error}\nCtrl-C again leaves the run as it is; `swarm cancel {id}` ends it later.")
        for number in _INTERRUPTS:
            signal.signal(number, signal.SIG_DFL)


@asynccontextmanager
async def reach(client: Client) -> AsyncIterator[Ask]:
    """A way to ask for operations: of the daemon if it is up, else of a worker that starts in this process."""
    if await client.is_up():
        await warn_of_other_config(client)
        yield client.stream
        return
    from swarm.daemon.logs import log_as_command, prints_logged
    from swarm.runtime.solo import Solo

    log_as_command()
    solo = Solo(find_config() or {"agents": {"main": {"workspace": Path.cwd()}}})
    solo.home = client.home  # a guest of the service must not start a worker of its own
    with prints_logged():
        async with solo:
            yield solo.stream
