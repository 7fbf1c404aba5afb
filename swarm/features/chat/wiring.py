"""Chat bridges: their connections, and the outbox's lane that leads to them."""

from functools import partial
from typing import TYPE_CHECKING

from swarm.agent.run import Run
from swarm.core.waits import Wait
from swarm.daemon.node import Node
from swarm.daemon.relay import unless_silent
from swarm.daemon.wiring import Wiring
from swarm.features.chat import checks, doctor, posts, queries, situation
from swarm.store import fleet
from swarm.store.outbox import OutboxMessage
from swarm.store.steps import Park

if TYPE_CHECKING:
    from swarm.features.chat.bridge import Bridge


async def start(node: Node) -> None:
    node.harness.hooks.before_park.append(_explain_wait)
    node.harness.hooks.before_begin.append(posts.before_task)
    node.harness.hooks.before_request.append(posts.after_steer)
    node.harness.hooks.sections.append(situation.section)
    node.harness.hooks.task_context.append(situation.speaker)
    if node.serving:
        node.relay(queries.TERMINAL_LANE, unless_silent(partial(_keep_for_terminal, node)))
        await node.follow_config(_Bridges(node).apply)


async def _keep_for_terminal(node: Node, message: OutboxMessage) -> None:
    await node.store.write(posts.keep_for_terminal, message, node.harness.mask, retry=True)


async def _explain_wait(run: Run, park: Park) -> Park:
    """Somebody who waits in a chat is told why the answer will be late."""
    outage, notice = run.conversation.progress.outage, None
    if park.hold is Wait.MODEL:
        limit = f" for up to {outage.limit / 60:.3g} min" if outage and outage.limit else ""
        notice = f"My model is not answering. I will keep trying{limit}."
    elif park.hold in (Wait.DAILY_CAP, Wait.MONTHLY_CAP, Wait.USER_CAP):
        notice = f"I will go on {'next month' if 'monthly' in park.reason else 'after midnight UTC'}: {park.reason}."
    if notice and run.lease.root_source.startswith("chat:"):
        run.on_commit(queries.explain_wait, run.lease.root, park.hold, notice)
    return park


class _Bridges:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._bridges: dict[str, Bridge] = {}

    async def apply(self) -> None:
        node = self._node
        for name, bridge in list(self._bridges.items()):
            if bridge.can_stay(node.config.bridges.get(name)):
                bridge.reconfigure(node.config)
            else:
                await node.services.stop_named([_duty(name)])
                del self._bridges[name]
        await node.store.write(queries.drop_orphans, list(node.config.bridges), retry=True)
        node.reporters.pop("bridges", None)
        if node.config.bridges:
            node.reporters["bridges"] = self._report
            self._connect()

    def _connect(self) -> None:
        from swarm.features.chat.bridge import Bridge

        node = self._node
        for name in node.config.bridges.keys() - self._bridges.keys():
            self._bridges[name] = bridge = Bridge(name, node)
            # Not among the sources, which stop first: the runs that end while the daemon drains are still answered.
            node.only_one(_duty(name), partial(self._serve, bridge), node.services)

    async def _serve(self, bridge: "Bridge") -> None:
        """A bridge's messages are sent by the worker that has its connection."""
        lanes = {queries.LANE: unless_silent(bridge.send), queries.DEFERRED_LANE: bridge.fetch_deferred}
        relays = [self._node.relay(lane, sender, under=f"{bridge.name}:") for lane, sender in lanes.items()]
        try:
            await bridge.serve()
        finally:
            await self._node.services.stop_named(relays)

    async def _report(self) -> object:
        node, reports = self._node, {}
        for name, bridge in sorted(self._bridges.items()):
            holder = await node.store.read(fleet.holder, _duty(name))
            reports[name] = await bridge.report() | {"held_by": None if holder == node.supervisor.worker else holder}
        return reports


def _duty(bridge: str) -> str:
    return f"bridge {bridge}"


WIRING = Wiring(check=checks.check, start=start, examine=doctor.examine)
