"""The names of subjects on the bus, with `.` between their parts."""

from dataclasses import dataclass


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


def matches(pattern: str, subject: str) -> bool:
    """Whether a subject fits a pattern in which `*` is one part and `>` is all that follow."""
    wanted, parts = pattern.split("."), subject.split(".")
    if wanted[-1] == ">" and len(parts) >= len(wanted):
        wanted, parts = wanted[:-1], parts[: len(wanted) - 1]
    return len(wanted) == len(parts) and all(each in ("*", part) for each, part in zip(wanted, parts, strict=True))
