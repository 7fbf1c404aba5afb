"""Chat bridges: their connections, and the outbox's lane that leads to them."""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from swarm.agent.run import Run
from swarm.config import bridges
from swarm.config.root import Config
from swarm.core.errors import ConfigError
from swarm.core.waits import Wait
from swarm.daemon.checks import require_name
from swarm.daemon.intake import choose_agent
from swarm.daemon.node import Node
from swarm.daemon.relay import unless_silent
from swarm.daemon.wiring import CHECK_SECONDS, Finding, ReadFact, Wiring
from swarm.features.approvals.permissions import may_ask
from swarm.features.chat import posts, queries, situation
from swarm.features.chat.mail import checks as mail_checks
from swarm.store import fleet
from swarm.store.outbox import OutboxMessage
from swarm.store.steps import Park
from swarm.tools.registry import Toolbox

if TYPE_CHECKING:
    from swarm.features.chat.bridge import Bridge


def check(config: Config, toolbox: Toolbox) -> Iterator[str]:
    for name, bridge in config.bridges.items():
        _check_platform(config, name)
        _check_agents(config, name)
        if bridge.is_mail:
            yield from mail_checks.check(config, name)
        if not (bridge.allow or bridge.approvers or bridge.pairing or config.owner):
            yield f"The bridge {name} lets nobody new in: it has no `allow`, and `pairing` is false."
        if not _has_approver(config, name) and (agent := _agent_that_asks(config, toolbox, name)):
            yield (
                f"Nobody on the bridge {name} can approve the calls that {agent} asks about. "
                "List somebody under its `approvers`, or give the owner under `users` an account there."
            )
        elif _has_guests(config, name) and (agent := _agent_that_asks(config, toolbox, name)):
            yield from _check_approvers_hear(config, name, agent)


async def start(node: Node) -> None:
    node.harness.hooks.before_park.append(_explain_wait)
    node.harness.hooks.before_begin.append(posts.before_task)
    node.harness.hooks.before_request.append(posts.after_steer)
    node.harness.hooks.sections.append(situation.section)
    node.harness.hooks.task_context.append(situation.speaker)
    if node.serving:
        node.relay(queries.TERMINAL_LANE, unless_silent(partial(_keep_for_terminal, node)))
        await node.follow_config(_Bridges(node).apply)


async def examine(config: Config, read: ReadFact) -> list[Finding]:
    found = await asyncio.gather(*(_examine(f"bridge {name}", each, read) for name, each in config.bridges.items()))
    return [finding for findings in found for finding in findings]


async def _keep_for_terminal(node: Node, message: OutboxMessage) -> None:
    await node.store.write(posts.keep_for_terminal, message, node.harness.mask, retry=True)


def _has_approver(config: Config, bridge: str) -> bool:
    accounts = config.names_of(config.owner) if config.owner else []
    return bool(config.bridges[bridge].approvers) or any(each.startswith(f"{bridge}:") for each in accounts)


def _check_approvers_hear(config: Config, bridge: str, agent: str) -> Iterator[str]:
    has_chat = any(each.partition(":")[0] in config.bridges for each in config.own_names_of(config.owner))
    if not (has_chat or config.alerts or config.agents[agent].approvals.deliver):
        yield (
            f"When {agent} asks about a call for a user of the bridge {bridge} who is no approver, no approver "
            "is told. Give the owner a chat account under `users`, or name a chat in `approvals.deliver` or `alerts`."
        )


def _has_guests(config: Config, bridge: str) -> bool:
    settings = config.bridges[bridge]
    others = set(settings.allow) - set(settings.approvers)
    return any(config.user_of(f"{bridge}:{each}") != config.owner for each in others)


def _agent_that_asks(config: Config, toolbox: Toolbox, bridge: str) -> str | None:
    settings = config.bridges[bridge]
    names = [choose_agent(list(config.agents), settings.agent), *settings.routes.values()]
    return next((name for name in names if may_ask(config.agents[name], toolbox)), None)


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


async def _examine(check: str, bridge: bridges.Bridge, read: ReadFact) -> list[Finding]:
    from swarm.features.chat import platforms

    if (probed := await _probe(check, bridge)).verdict == "failed":
        return [probed]
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            adapter = platforms.find(bridge.platform)
            faults = await adapter.examine(bridge, lambda name: read(queries.value(bridge.platform, name)))
    except Exception as error:  # as in `_probe`
        return [probed, Finding(check, "warning", f"not fully checked: {str(error) or 'no answer'}")]
    return [Finding(check, each.verdict, f"{probed.detail}. {each.text}") for each in faults] or [probed]


async def _probe(check: str, bridge: bridges.Bridge) -> Finding:
    from swarm.features.chat import platforms

    try:
        async with asyncio.timeout(CHECK_SECONDS):
            bot = await platforms.find(bridge.platform).probe(bridge)
    except Exception as error:  # an adapter from another package may raise anything
        keys = (
            "`imap` and `smtp` with their `tls`, `password` and `authserv_id`"
            if bridge.is_mail
            else "`token` and `url`"
        )
        advice = f"Check its {keys}, and that the platform can be reached from here."
        return Finding(check, "failed", str(error) or f"no answer within {CHECK_SECONDS:g} s", advice)
    if bot is None:
        return Finding(check, "skipped", f"{bridge.platform} has no test. `swarm status` shows its connection")
    return Finding(check, "ok", f"{bridge.platform} knows it as {bot}")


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


def _check_platform(config: Config, name: str) -> None:
    from swarm.features.chat import platforms

    bridge, key = config.bridges[name], ("bridges", name)
    try:
        adapter = platforms.find(bridge.platform)
    except ConfigError as error:
        raise config.document.error((*key, "platform"), str(error)) from None
    for needed in adapter.needs:
        if not (getattr(bridge, needed, None) or bridge.options.get(needed)):
            raise config.document.error(key, f"{bridge.platform} needs `{needed}`")
    for other_name, other in config.bridges.items():
        if other_name < name and other.platform == bridge.platform:
            if bridge.token and other.token == bridge.token:
                raise config.document.error(key, f"has the token of {other_name}. A bot can serve only one bridge")
            if bridge.platform == "discord" and (other.url, other.gateway_url) != (bridge.url, bridge.gateway_url):
                problem = f"needs the `url` and `gateway_url` of {other_name}, as both are Discord"
                raise config.document.error(key, problem)


def _check_agents(config: Config, name: str) -> None:
    bridge = config.bridges[name]
    if bridge.agent is None and len(config.agents) > 1 and "main" not in config.agents:
        raise config.document.error(("bridges", name), "needs an `agent`, as there are several and none is 'main'")
    for key, agent in [(("agent",), bridge.agent), *((("routes", chat), to) for chat, to in bridge.routes.items())]:
        if agent is not None:
            require_name(config, ("bridges", name, *key), agent, config.agents, "agent")


WIRING = Wiring(check=check, start=start, examine=examine)
