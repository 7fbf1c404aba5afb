"""The names of subjects on the bus. Their parts are joined by `.`, or by `/` as MQTT writes them."""

import re
from dataclasses import dataclass

from swarm.core.errors import Refused

_OWN = ("task", "result", "event", "control", "dead", "status")
_WILDCARDS = frozenset("*>+#")
_MOST_PARTS = 64  # brokers hang up on a client that goes far beyond this
_LONGEST = 512


@dataclass(frozen=True, slots=True)
class Subjects:
    prefix: str = "swarm"

    def task(self, agent: str) -> str:
        return f"{self.prefix}.task.{agent}"

    def result(self, run: str) -> str:
        return f"{self.prefix}.result.{run}"

    def event(self, agent: str, run: str) -> str:
        return f"{self.prefix}.event.{agent}.{run}"

    def control(self, run: str) -> str:
        return f"{self.prefix}.control.{run}"

    @property
    def dead(self) -> str:
        return f"{self.prefix}.dead"

    @property
    def status(self) -> str:
        return f"{self.prefix}.status"

    def agent_of(self, task_subject: str) -> str:
        return task_subject[len(self.task("")) :]

    def run_of(self, control_subject: str) -> str:
        return control_subject[len(self.control("")) :]

    def is_own(self, subject: str) -> bool:
        """Whether swarm gives this subject a meaning, in either spelling."""
        dotted = f"{subject.replace('/', '.')}."
        return any(dotted.startswith(f"{self.prefix}.{kind}.") for kind in _OWN)

    def check_reply(self, subject: str) -> None:
        """Refuse an address that would turn swarm's answer into a command to the broker, or to swarm."""
        if _WILDCARDS & set(subject):
            fault = "has a wildcard"
        elif subject.startswith(("$", "_SYS.")):
            fault = "is a system subject of the broker"
        elif self.is_own(subject):
            fault = "is one of swarm's own subjects"
        elif not (fault := _syntax_fault(subject)):
            return
        raise Refused(f"reply_to {subject[:200]!r} {fault}. Name a plain subject of your own, such as 'my.inbox'.")


def is_part(name: str) -> bool:
    """Whether a run's id or an agent's name can stand in a subject."""
    return bool(re.fullmatch(r"[A-Za-z0-9_-]{1,128}", name))


def parts_of(pattern: str) -> list[str]:
    """The parts of a subject or a topic, with MQTT's wildcards written as `*` and `>`."""
    return [{"+": "*", "#": ">"}.get(part, part) for part in pattern.split("/" if "/" in pattern else ".")]


def check_pattern(pattern: str) -> str:
    """Raise `ValueError` unless a broker would accept a subscription to this."""
    parts = parts_of(pattern)
    if fault := _syntax_fault(pattern):
        raise ValueError(fault)
    if any(len(part) > 1 and _WILDCARDS & set(part) for part in parts):
        raise ValueError("a wildcard stands for a whole part, as in `alerts.*` or `home/+/door`")
    if ">" in parts[:-1]:
        raise ValueError("`>` and `#` can only come last")
    return pattern


def matches(pattern: str, subject: str) -> bool:
    """Whether a subject fits a pattern in which `*` is one part and `>` is all that follow."""
    wanted, parts = parts_of(pattern), parts_of(subject)
    if wanted[-1] == ">" and len(parts) >= len(wanted):
        wanted, parts = wanted[:-1], parts[: len(wanted) - 1]
    return len(wanted) == len(parts) and all(each in ("*", part) for each, part in zip(wanted, parts, strict=True))


def _syntax_fault(subject: str) -> str:
    if len(subject) > _LONGEST or len(re.findall(r"[./]", subject)) >= _MOST_PARTS:
        return f"is longer than {_LONGEST} characters or {_MOST_PARTS} parts"
    if " " in subject or not subject.isprintable():
        return "has a space or a control character"
    return "has an empty part" if "" in subject.split(".") else ""
