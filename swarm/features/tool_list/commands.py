"""`swarm tools`."""

import json
from typing import Annotated, Any

import typer

from swarm.cli.common import call, note, say, say_json, say_table
from swarm.cli.options import AsJson
from swarm.core.errors import NotFound, suggest


def tools(
    name: Annotated[str | None, typer.Argument(help="Show this tool or toolset in full.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent.")] = None,
    as_json: AsJson = False,
) -> None:
    """List tools with their arguments and each agent's permission. `off` means that the agent lacks the tool."""
    listing = call("tools.list", agent=agent)
    for server, trouble in listing["down"].items():
        note(f"warning: the MCP server {server} is down: {trouble}.")
    found = [each for each in listing["tools"] if name is None or name in (each["name"], each["toolset"])]
    if name and not found:
        raise NotFound(f"There is no tool named {name!r}. {suggest(name, [each['name'] for each in listing['tools']])}")
    if as_json:
        say_json(found)
    elif name:
        say("\n\n".join(map(_in_full, found)))
    else:
        say_table(("AGENT", "TOOL", "TOOLSET", "EFFECT", "PERMISSION", "ARGUMENTS"), map(_row, found))


def _row(tool: dict[str, Any]) -> list[object]:
    required = tool["parameters"].get("required") or ()
    arguments = ", ".join(name if name in required else f"[{name}]" for name in tool["parameters"]["properties"])
    permission = tool["permission"] + (" + rules" if tool["rules"] else "")
    return [tool["agent"], tool["name"], tool["toolset"], tool["effect"], permission, arguments or None]


def _in_full(tool: dict[str, Any]) -> str:
    cache = f", cached for {tool['cache']:g} s" if tool["cache"] else ""
    rules = [f"  {verdict} if {json.dumps(rule)}" for verdict, each in tool["rules"].items() for rule in each]
    head = f"{tool['name']} ({tool['effect']}{cache}) for {tool['agent']}: {tool['permission']}"
    return "\n".join([head, *rules, tool["description"], json.dumps(tool["parameters"], indent=2)])
