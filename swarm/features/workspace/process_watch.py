"""Looking after background commands: waking the runs that wait for them, and stopping those that nobody owns."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from swarm.agent.run import Run
from swarm.core.entries import Ended, Released, ToolResult
from swarm.core.errors import Unavailable
from swarm.core.threads import in_own_thread
from swarm.core.waits import Wait
from swarm.core.wakeup import Wakeup
from swarm.daemon.node import Node
from swarm.daemon.services import Services
from swarm.features.workspace.processes import ProcessAwaited, Waits, report, spool_of
from swarm.store import inbox, queue
from swarm.store.steps import Park
from swarm.tools import background, spool
from swarm.tools.background import Command
from swarm.tools.ssh.requests import is_remote

_POLL_SECONDS = 0.2
_REMOTE_POLL_SECONDS = 2.0
_SWEEP_SECONDS = 60.0  # also how often a waiting run wakes, in case its watcher has died with its host


class ProcessWatch:
    """Nothing runs here while there is no background command."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._watchers = Services()  # one for each waiting call
        self._owners: set[str] = set()  # the runs whose ends may stop a command
        self._closed: list[Path] = []  # the spools of sessions that have ended
        self._due = Wakeup()
        self._has_swept = False

    async def start(self) -> None:
        node, hooks = self._node, self._node.harness.hooks
        hooks.provide_tools.append(self._take_over)
        hooks.before_park.append(self._before_park)
        hooks.before_end.append(self._before_end)
        node.exits.push_async_callback(self._close)
        node.exits.enter_context(node.store.listening("finished", self._run_ended))
        node.exits.enter_context(node.store.listening("session_ended", self._session_ended))
        if node.serving and any(node.home.spool.glob("*")):
            await node.store.write(queue.wake_held, Wait.PROCESS)  # their watchers ended with the last daemon
            self._sweep_now()

    async def _close(self) -> None:
        """A lone run exits as soon as it is cancelled, before a sweep can stop its session's commands."""
        await self._watchers.stop()
        if self._has_swept:
            await self._tidy()

    async def _take_over(self, run: Run) -> None:
        """A run inherits its session's commands, unless the run before it was cancelled."""
        if run.lease.has_named_session and (top := spool_of(run)).exists():
            if await background.is_abandoned(top, run.store):
                await spool.discard(run.home, top.name)
            else:
                background.hand_to(top, run.lease.id)

    async def _before_park(self, run: Run, park: Park) -> Park:
        self._note_owner(run)
        waiting = [call.waiting for call in run.conversation.open_calls if call.waiting]
        timers = [_SWEEP_SECONDS]
        for each in (each for each in waiting if each.on is Wait.PROCESS):
            wait = run.conversation.state(Waits).by_call[each.call]
            if wait.seconds_left <= 0 or run.conversation.steered:
                await self._watchers.stop_named([f"{run.lease.id} {wait.call}"])
                run.on_commit(inbox.post, run.lease.id, Released(wait.call))
            else:
                self._watch(run, wait, each.ref)
            timers.append(max(0.0, wait.seconds_left))
        has_own_timer = any(each.on in (Wait.APPROVAL, Wait.ANSWER) for each in waiting) or park != Park(park.hold)
        return park if len(timers) == 1 or has_own_timer else replace(park, seconds=min(timers))

    def _before_end(self, run: Run, _: Ended) -> None:
        if run.lease.has_named_session:  # else its spool goes with it
            self._note_owner(run)

    def _note_owner(self, run: Run) -> None:
        if "shell" in run.tools and background.commands_in(spool_of(run)):
            self._owners.add(run.lease.id)
            self._keep_sweeping()

    def _watch(self, run: Run, wait: ProcessAwaited, id: str) -> None:
        """The host that has the command gives the call its result, whichever host takes the run up again."""
        run_id, name = run.lease.id, f"{run.lease.id} {wait.call}"

        async def watch(command: Command) -> None:
            if spooled := await _outcome(command):
                output = report(command, spooled, wait.lines)
                result = ToolResult(wait.call, output.text, output.fault, data=output.data)
                await self._node.store.write(inbox.post, run_id, result, retry=True)

        for command in background.commands_in(spool_of(run)):
            if command.id == id:
                self._watchers.start(name, partial(watch, command))

    def _run_ended(self, run: str) -> None:
        if run in self._owners:
            self._owners.remove(run)
            self._sweep_now()

    def _session_ended(self, key: str) -> None:
        agent, _, session = key.partition(" ")
        if (top := background.spool_of(self._node.home, agent, session, lasting=True)).exists():
            self._closed.append(top)
            self._sweep_now()

    def _sweep_now(self) -> None:
        self._due.set()
        self._keep_sweeping()

    def _keep_sweeping(self) -> None:
        self._has_swept = True
        self._node.services.start("background commands", self._sweep)

    async def _tidy(self) -> None:
        while self._closed:
            await spool.discard(self._node.home, self._closed.pop().name)
        await spool.tidy(self._node.home, self._node.store)

    async def _sweep(self) -> None:
        home = self._node.home

        def owners() -> set[str]:
            return {background.latest_run(top) for top in home.spool.glob("*") if background.commands_in(top)}

        while True:
            await self._due.wait(_SWEEP_SECONDS)
            await self._tidy()
            known = set(self._owners)
            self._owners = await in_own_thread(owners) | (self._owners - known)
            if not (self._owners or self._closed):
                return


async def _outcome(command: Command) -> spool.Spooled | None:
    """Wait for a command's end. `None` if it was discarded meanwhile."""
    while command.folder.exists():
        if (remote := is_remote(command.folder)) or not command.may_run:
            with suppress(Unavailable):
                if not (spooled := await spool.look(command.folder)).running:
                    return spooled
        await asyncio.sleep(_REMOTE_POLL_SECONDS if remote else _POLL_SECONDS)
    return None
