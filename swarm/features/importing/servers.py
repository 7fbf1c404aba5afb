"""MCP servers. Whatever in their settings may be a secret goes to `.env`."""

import re

from swarm.config import mcp_dialects
from swarm.config.tools import SECRET_NAME, McpServer
from swarm.core.errors import Refused
from swarm.core.text import Json
from swarm.features.importing.plan import Agent, Plan, free_name, guarded
from swarm.features.importing.source import Secret, Value

_PLAIN_SETTING = re.compile(r"\d{0,6}|true|false|[~/][\w/.-]*|[A-Z][a-z]+/[A-Za-z_]+|UTC", re.IGNORECASE)


def add(plan: Plan, agents: list[Agent], name: str, server: Value, **more: object) -> None:
    """`server` has the keys that all programs share. `more` is in swarm's."""
    if not server["enabled"].flag(True) or server["disabled"].flag():
        raise Refused("it is switched off")
    settings: Json
    if server["command"]:
        env = {key: _setting(each.text, f"{name}_{key}") for key, each in server["env"].entries}
        args = [each.text for each in server["args"].items]
        args = [_argument(each, before, f"{name}_ARGUMENT") for before, each in zip(["", *args], args, strict=False)]
        settings = {"command": server["command"].text, "args": args, "env": env, "cwd": server["cwd"].text}
    else:
        headers = {key: Secret(each.text, f"{name}_{key}") for key, each in server["headers"].entries}
        is_sse = "sse" in (server["type"].word, server["transport"].word)
        settings = {"url": guarded(server["url"].text, f"{name}_URL"), "headers": headers}
        settings |= {"transport": "sse" if is_sse else None}
    settings = plan.checked(McpServer, settings | more)
    own = free_name(
        mcp_dialects.server_name(name)[:28].rstrip("_"), plan.servers.keys() - _keys_of(settings, plan.servers)
    )
    plan.servers[own] = settings
    for agent in agents:
        agent.settings.setdefault("mcp", []).append(own)
    plan.report.came(f"MCP server {own}")
    if server["auth"].word == "oauth":
        plan.report.next(f"Log in to an MCP server again: swarm mcp login {own}")


def _keys_of(settings: Json, section: dict[str, Json]) -> set[str]:
    return {name for name, each in section.items() if each == settings}


def _setting(text: str, variable: str) -> str:
    return (
        guarded(text, variable)
        if _PLAIN_SETTING.fullmatch(text) and not SECRET_NAME.search(variable)
        else Secret(text, variable)
    )


def _argument(text: str, before: str, variable: str) -> str:
    flag = before if before.startswith("-") and "=" not in before and not text.startswith("-") else ""
    label = named[1] if (named := re.match(r"([\w-]+)[=:]", text)) else ""
    return Secret(text, variable) if SECRET_NAME.search(f"{flag} {label}") else guarded(text, variable)
