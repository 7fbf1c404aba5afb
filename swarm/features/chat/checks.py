"""What `swarm check` asks of the bridges."""

from collections.abc import Iterator

from swarm.config.root import Config
from swarm.core.errors import ConfigError
from swarm.daemon.checks import require_name
from swarm.daemon.intake import choose_agent
from swarm.features.approvals.permissions import may_ask
from swarm.features.chat.mail import checks as mail_checks
from swarm.tools.registry import Toolbox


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
