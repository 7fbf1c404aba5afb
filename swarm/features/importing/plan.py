"""What is to be imported, in swarm's terms. A section of the configuration is validated as it is added."""

import os
import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from swarm.config.base import Section
from swarm.config.root import Config
from swarm.core.errors import Refused
from swarm.core.text import Json, Masker, counted
from swarm.core.timetable import parse_zone
from swarm.features.importing import credentials, source, templates
from swarm.features.importing.report import Report
from swarm.features.importing.source import Secret, Value
from swarm.features.memory.transcripts import Transcript
from swarm.features.skills.scrub import scrub

_LOOKS_SECRET = re.compile(r"://[^/]*@|://.*\?|(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{20,}")


@dataclass
class Agent:
    name: str
    settings: Json = field(default_factory=dict)
    tools: list[str] = field(default_factory=list)  # those that it had of `shell`, `schedule` and the web tools
    denied: list[str] = field(default_factory=list)  # those that it lacked of swarm's default ones
    persona: dict[str, str] = field(default_factory=dict)  # the text of each file for its workspace
    memory: dict[str, str] = field(default_factory=dict)  # that of MEMORY.md and USER.md
    skills: list[Path] = field(default_factory=list)  # folders, of which the first to have a name counts
    unwanted_skills: dict[str, str] = field(default_factory=dict)  # by name, why
    archives: list[Callable[[], Iterator[Transcript]]] = field(default_factory=list)  # read only while they are stored

    def item(self, name: str) -> str:
        """What the report calls one of its things."""
        return name if self.name == "main" else f"{name} of {self.name}"


@dataclass
class Plan:
    program: str
    folder: Path
    existing: Config | None = None  # the configuration of a swarm that was not made from this program
    report: Report = field(default_factory=Report)
    timezone: str | None = None
    agents: dict[str, Agent] = field(default_factory=dict)
    models: dict[str, Json] = field(default_factory=dict)
    bridges: dict[str, Json] = field(default_factory=dict)
    servers: dict[str, Json] = field(default_factory=dict)
    schedules: dict[str, Json] = field(default_factory=dict)
    job_titles: dict[str, str] = field(default_factory=dict)  # by schedule, the name that its job had
    search: Json = field(default_factory=dict)
    owner: list[str] = field(default_factory=list)  # accounts
    secrets: dict[str, str] = field(default_factory=dict)  # those in its `.env` files, by variable
    skills: dict[str, bytes] = field(default_factory=dict)  # swarm's SKILL.md by name, with those that have come
    skills_seen: set[Path] = field(default_factory=set)  # agents may have some in common

    def add_agent(self, name: str) -> Agent:
        """The first one is `main`."""
        name = free_name(name if self.agents else "main", self.agents)
        return self.agents.setdefault(name, Agent(name))

    def read_settings(
        self, path: Path, variables: dict[str, str], read: Callable[[Path], object] = source.read_data
    ) -> Value:
        """Every secret in them is masked from here on, wherever else it turns up."""
        with self.report.part(path.name):
            settings = Value(read(path), dict(os.environ) | variables)
            self.report.mask.add(credentials.in_settings(settings.data))
            return settings
        return Value()

    def read_env(self, path: Path) -> dict[str, str]:
        with self.report.part(path.name):
            variables = source.read_env(path)
            self.report.mask.add(credentials.in_settings(variables))
            self.secrets |= {name: each for name, each in variables.items() if credentials.SECRET_KEY.search(name)}
            return variables
        return {}

    def read_notes(self, path: Path, within: Path) -> str:
        """An agent could write here, and so could have pointed the name at a file that it may not read."""
        with self.report.part(path.name):
            if not Path(os.path.realpath(path)).is_relative_to(within.resolve()):
                raise Refused(f"{path} links to a file outside {within}. Copy that by hand")
            text = source.read_text(path).strip()
            if (own := templates.without_template(path.name, text)) != text:
                why = "only what was written into it comes" if own else "nothing was written into it"
                self.report.left_out(f"template of {path.name}", f"{path} began as {self.program}'s own, and {why}")
            self.report.mask.add(credentials.in_notes(own))  # a transcript may have them with no word before
            return self.without_secrets(own, path.name)
        return ""

    def without_secrets(self, text: str, item: str) -> str:
        masked = self.masked(text)
        if count := masked.count(Masker.MARK) - text.count(Masker.MARK):
            self.report_secrets(item, counted(count, "secret"))
        return masked

    def masked(self, text: str) -> str:
        """Without the secrets that are known, and without what looks like one."""
        return credentials.without_labelled(scrub(self.report.mask(text)), Masker.MARK)

    def report_secrets(self, item: str, what: str = "what looks like a secret") -> None:
        self.report.left_out(
            f"secrets in {item}", f"{Masker.MARK} stands for {what}. {self.program} still has the text"
        )

    def report_unread(self, item: str, settings: Value, known: str) -> None:
        """Name the settings that no reader looks at. `known` has the paths of the others, parted by spaces."""
        if unread := sorted(settings.keys_besides(known.split()), key=lambda path: "." not in path):
            self.report.left_out(item, f"swarm does not read {', '.join(unread)}")

    def zone(self, written: Value) -> str | None:
        with self.report.part("time zone"):
            return str(parse_zone(written.text)) if written else None
        return None

    def checked(self, section: type[Section], settings: Json) -> Json:
        """Without its empty keys. Raises `ValidationError`."""
        given = {key: value for key, value in settings.items() if value not in (None, "", [], {})}
        self.report.mask.add(credentials.in_settings(given))
        section.model_validate(given)
        return given


def free_name(wanted: str, taken: Container[str]) -> str:
    base = name = re.sub(r"[^A-Za-z0-9_-]+", "-", wanted).strip("-")[:48].rstrip("-") or "unnamed"
    number = 1
    while name in taken:
        name = f"{base}-{(number := number + 1)}"
    return name


def guarded(text: str, variable: str) -> str:
    """An address or an argument, as a secret if it seems to hold one."""
    return (
        Secret(text, variable) if _LOOKS_SECRET.search(text) and not text.startswith(("/", "~/", "./", "@")) else text
    )
