"""Writing `agents.yaml` and the `.env` beside it. Neither loses anything that it had."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from swarm.config.document import Document, variable
from swarm.config.load import config_of
from swarm.config.root import Config
from swarm.config.tools import DEFAULT_TOOLSETS
from swarm.core.errors import ConfigError
from swarm.core.text import Json, counted
from swarm.features.importing.destination import create, side_copy
from swarm.features.importing.plan import Agent, Plan
from swarm.features.importing.report import Result
from swarm.features.importing.source import Secret, read_bytes

_HEADER = "# Imported from {}. `swarm check` validates this file, and ${{NAME}} reads the .env beside it.\n"
_GUARDED = ("shell", "send_message", "memory", "schedule")
_FILE_TOOLS = ("read_file", "list_files", "search_files", "send_file", "write_file", "edit_file")


def was_imported_from(program: str, path: Path) -> bool:
    return _HEADER.format(program).partition(".")[0].encode() in read_bytes(path)


class Settings:
    """A plan's configuration, as it is to be written at `path`."""

    def __init__(self, plan: Plan, path: Path) -> None:
        self._plan, self._path = plan, path
        self._kept = Document(path).kept_variables
        self._new: dict[str, str] = {}
        self._used: set[str] = set()  # the values of all secrets
        self._data: Json = self._as_written(_sections(plan))

    @property
    def config(self) -> Config:
        document = Document(self._path, self._data)
        document.kept_variables.update(self._new)
        return config_of(document)

    def write(self, *, dry_run: bool) -> None:
        """The secrets come first, so that an import which breaks off can be run again."""
        report, path, env = self._plan.report, self._path, self._path.with_name(".env")
        content, exists = self._text().encode(), os.path.lexists(path)
        result: Result = "already there" if exists else "imported"
        if self._new and not dry_run:
            _append(env, self._new)
        if exists and read_bytes(path) != content:
            report.left_out(path.name, f"{path} exists, and is never overwritten")
            path, result = side_copy(path, self._plan.program, content, dry_run=dry_run), "proposed"
            report.next(f"Copy the proposed settings that you want from {path} into {self._path}.")
            self._report_clashes()
        elif not (dry_run or exists):
            create(path, content)
            for folder in filter(None, (agent.workspace for agent in self.config.agents.values())):
                with suppress(OSError):  # `swarm check` then says what is wrong with it
                    folder.mkdir()
        if self._plan.timezone:
            report.came("time zone", self._plan.timezone)
        report.came(path.name, str(path))
        report.restate(result)
        if self._new:
            report.came(".env", f"{counted(len(self._new), 'secret')} in {env}. Keep that out of git")
        if unused := [name for name, value in self._plan.secrets.items() if value not in self._used]:
            report.left_out("other secrets", f"nothing that came uses {', '.join(unused)}")

    def _text(self) -> str:
        """A job that had a name which a schedule cannot have keeps it in a comment."""
        text = _HEADER.format(self._plan.program)
        text += _dump({key: value for key, value in self._data.items() if key != "schedules"})
        text += "schedules:\n" * bool(self._plan.schedules)
        for name, schedule in self._data.get("schedules", {}).items():
            text += f"  # {title}\n" if (title := self._plan.job_titles.get(name)) else ""
            text += _dump({"schedules": {name: schedule}}).partition("\n")[2]
        return text

    def _report_clashes(self) -> None:
        if not (existing := self._plan.existing):
            return
        theirs, report = existing.document.data, self._plan.report
        clashes = [
            f"{section}.{name}"
            for section in ("models", "users", "bridges", "mcp", "agents")
            for name, own in self._data.get(section, {}).items()
            if (theirs.get(section) or {}).get(name, own) != own
        ]
        if clashes:
            report.next(f"Both files have {', '.join(clashes)}. Merge or rename those as you copy.")
        if existing.timezone != self._plan.timezone:
            zones = [each or "the host's" for each in (existing.timezone, self._plan.timezone)]
            report.next(f"swarm's time zone stays {zones[0]}. The proposed jobs keep theirs, by default {zones[1]}.")

    def _as_written(self, value: Any) -> Any:
        match value:
            case Secret() if value:
                return f"${{{self._variable_for(value)}}}"
            case str():
                return re.sub(r"\$\{[A-Za-z_]\w*\}", r"$\g<0>", str(value), flags=re.ASCII)
            case dict():
                return {key: self._as_written(each) for key, each in value.items()}
            case list():
                return [self._as_written(each) for each in value]
        return value

    def _variable_for(self, secret: Secret) -> str:
        """A name that has no other value, in `.env` or in the environment, which would go before that."""
        name, number = (base := re.sub(r"^\d", r"_\g<0>", secret.variable)), 1
        while {self._kept.get(name), self._new.get(name), variable(name)} - {None, secret}:
            name = f"{base}_{(number := number + 1)}"
        self._used.add(str(secret))
        if name not in self._kept:
            self._new[name] = str(secret)
        return name


def _dump(data: Json) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


def _append(path: Path, variables: dict[str, str]) -> None:
    quoted = {name: re.sub(r"[\\']", r"\\\g<0>", value) for name, value in variables.items()}
    try:
        if b"\0" in (present := read_bytes(path)):
            raise ConfigError(f"{path} is not UTF-8 text, so nothing can be added to it. Save it as UTF-8.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        path.chmod(0o600)
        with path.open("a", encoding="utf-8") as file:
            file.write(
                "\n" * (present[-1:] not in b"\n") + "".join(f"{name}='{each}'\n" for name, each in quoted.items())
            )
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None


def _sections(plan: Plan) -> Json:
    sections = {
        "timezone": plan.timezone,
        "models": plan.models,
        "users": plan.owner and {"me": {"owner": True, "accounts": plan.owner}},
        "bridges": plan.bridges,
        "mcp": plan.servers,
        "web_search": plan.search,
        "agents": {name: _agent(agent) for name, agent in plan.agents.items()},
        "schedules": plan.schedules,
    }
    return {key: value for key, value in sections.items() if value}


def _agent(agent: Agent) -> Json:
    """Each agent keeps a memory of its own, as it had. Its `untrusted` rules are those that `swarm init` writes."""
    own = {"workspace": f"./work-{agent.name}", "memory": {"scope": "private"}}
    tools = [each for each in (*DEFAULT_TOOLSETS, *agent.tools) if each not in agent.denied]
    if "files" in tools and not {*_FILE_TOOLS}.isdisjoint(agent.denied):
        tools = [each for each in (*_FILE_TOOLS, *tools) if each not in ("files", *agent.denied)]
    guards = {"tools": tools, "untrusted": {"permissions": dict.fromkeys(_GUARDED, "ask")}}
    return ({"workspace": "./work"} if agent.name == "main" else own) | guards | agent.settings


class _Dumper(yaml.SafeDumper):
    """Writes a prompt of several lines as a block, and lists and short mappings of plain words on one line."""

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> yaml.MappingNode:
        return super().represent_mapping(tag, mapping, flow_style=len(str(mapping)) < 90 and _is_flat(mapping))

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> yaml.SequenceNode:
        return super().represent_sequence(tag, sequence, flow_style=True)

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        if tag.endswith(":str") and re.fullmatch(r"(?i)true|false|null|[-+.\d][-+.\de]*", value):
            style = "'"  # swarm reads YAML 1.2, in which more texts are numbers than PyYAML knows
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _is_flat(mapping: Json) -> bool:
    return not any(isinstance(each, dict | list) or re.search(r"[\s$]", str(each)) for each in mapping.values())
