"""Whether a call may run, must wait for a person, or is refused.

In doubt a rule that allows does not match, and a rule that restricts does.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from swarm.config.agents import Agent
from swarm.config.tools import DEFAULT_TOOLSETS, MAIN_ARGUMENT, Permission, Permissions, Rule, Verdict
from swarm.core.text import Json, fits
from swarm.features.approvals import shell_rules
from swarm.tools.confinement import as_relative
from swarm.tools.registry import Tool, Toolbox
from swarm.tools.signature import Arguments

_ORDER: tuple[Verdict, ...] = ("allow", "ask", "deny")
_PLAIN = {verdict: Permission.model_construct(default=verdict, allow=[], ask=[], deny=[]) for verdict in _ORDER}
_URL_HOST = re.compile(r"[A-Za-z*]+://([^/?#]*)")


def permission_of(agent: Agent, tool: Tool) -> Permission:
    default: Verdict = "ask" if tool.name == "shell" and agent.backend.kind in ("local", "ssh") else "allow"
    return entry_for(agent.permissions, tool, default)


def entry_for(permissions: Permissions, tool: Tool, default: Verdict) -> Permission:
    """The tool's own entry, else that of the tool that it is permitted as, else its toolset's, else the default."""
    entry = permissions.get
    if found := entry(tool.name) or entry(tool.permitted_as or "") or entry(tool.toolset or ""):
        permission = _PLAIN[found] if isinstance(found, str) else found
        if (tool.name, tool.toolset) == ("process", "shell") and tool.name not in permissions:
            return _PLAIN["deny" if permission.never else "allow"]  # it only manages commands that were allowed
        return permission
    return _PLAIN[default]


def may_ask(agent: Agent, toolbox: Toolbox) -> bool:
    """Whether any call of an agent could wait for approval."""
    tools = toolbox.select(DEFAULT_TOOLSETS if agent.tools is None else agent.tools).values()
    found = [permission_of(agent, tool) for tool in tools]
    found += [entry_for(agent.untrusted.permissions, tool, "allow") for tool in tools]
    for entries in agent.permissions, agent.untrusted.permissions:
        of_servers = (each for name, each in entries.items() if name.partition("__")[0] in agent.mcp)
        found += [_PLAIN[each] if isinstance(each, str) else each for each in of_servers]
    return any(each.default == "ask" or each.ask for each in found)


def strictest(*verdicts: Verdict) -> Verdict:
    return max(verdicts, key=_ORDER.index)


def decide(permission: Permission, tool: Tool, arguments: Arguments, workspace: Path) -> Verdict:
    if not permission.has_rules:
        return permission.default
    call = _Call(tool, plain(arguments), workspace.resolve())
    if tool.name == "shell":
        return _decide_command(permission, call)
    return _decide(permission, call)


def plain(arguments: Arguments) -> Json:
    """Validated arguments as JSON values: what the tool will get, defaults included."""
    values: Json = to_jsonable_python(arguments, by_alias=True, fallback=str)
    return values


def main_argument(tool: Tool) -> str | None:
    """The argument that a bare pattern is about."""
    return next(iter(tool.parameters.get("required") or tool.parameters.get("properties", ())), None)


class _Call:
    def __init__(self, tool: Tool, arguments: Json, workspace: Path) -> None:
        self.arguments = arguments
        self.words: shell_rules.Words | None = None  # for the shell: the one command in the line that is being judged
        self._main = main_argument(tool) or MAIN_ARGUMENT
        self._workspace = workspace

    def matches(self, rules: list[Rule], *, allowing: bool) -> bool:
        return any(all(self._has(name or self._main, each, allowing) for name, each in rule.items()) for rule in rules)

    def _has(self, name: str, pattern: str, allowing: bool) -> bool:
        if name == "command" and self.words is not None:
            return pattern == self.arguments[name] or _fits_command(pattern, self.words, allowing)
        if (value := self.arguments.get(name)) in (None, []):
            return False
        texts = [_text(each) for each in (value if isinstance(value, list) else [value])]
        if name in ("path", "paths"):
            pattern = os.path.normpath(self._workspace / pattern)
            if not allowing:
                texts += [as_relative(text) for text in texts]  # as the file tools may read it
            texts = [reading for text in texts for reading in _readings(self._workspace / text)]
        if allowing:
            return all(fits(pattern, text) and _stays_within(pattern, text) for text in texts)
        return any(fits(pattern.casefold(), text.strip().casefold()) for text in texts)


def _decide(permission: Permission, call: _Call) -> Verdict:
    if call.matches(permission.deny, allowing=False):
        return "deny"
    if call.matches(permission.ask, allowing=False):
        return "ask"
    return "allow" if call.matches(permission.allow, allowing=True) else permission.default


def _decide_command(permission: Permission, call: _Call) -> Verdict:
    """A line is as restricted as the most restricted command in it."""
    line = call.arguments["command"]
    understood = shell_rules.split(line)
    verdicts: list[Verdict] = []
    for call.words in understood or shell_rules.guess(line):
        verdicts.append(_decide(permission, call))
    if not understood and not any(line in rule.values() for rule in permission.allow):
        verdicts.append(strictest(permission.default, "ask" if permission.deny or permission.ask else "allow"))
    return strictest("allow", *verdicts)


def _fits_command(pattern: str, words: shell_rules.Words, allowing: bool) -> bool:
    """Word by word. A last `*` stands for any further words, and a rule that restricts always ends so."""
    wanted = shell_rules.words_of(pattern)
    if open_ended := wanted[-1:] == ("*",):
        wanted = wanted[:-1]
    if not allowing:
        return any(
            len(each) >= len(wanted) and all(map(fits, wanted, each)) for each in (words, shell_rules.bare(words))
        )
    if len(words) < len(wanted) or (len(words) > len(wanted) and not open_ended):
        return False
    return all(
        part == word or (fits(part, word) and _stays_within(part, word) and not re.search(r"[*?]", word))
        for part, word in zip(wanted, words, strict=False)
    )


def _stays_within(pattern: str, text: str) -> bool:
    """A `*` does not reach up out of a folder, nor from a URL's host into the rest of it."""
    if pattern in (text, "*"):
        return True
    if wanted := _URL_HOST.match(pattern):
        host = _URL_HOST.match(text)
        if not (host and re.fullmatch(r"[\w.:\[\]-]*", host[1]) and fits(wanted[1], host[1])):
            return False
    return ".." not in text.lower().replace("%2e", ".").split("/")


def _readings(path: Path) -> list[str]:
    """A path as it is written, and where its links lead."""
    written = os.path.normpath(path)
    return [written] if "\0" in str(path) else [written, os.path.realpath(path)]


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value)
