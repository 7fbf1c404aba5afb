"""The keys for memory and skills."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from swarm.config.base import Folded, Listed, Location, Name, Natural, Positive, Seconds, Section


def _learning(value: object) -> object:
    word = str(value).strip().lower()
    if word not in ("true", "false", "review"):
        raise ValueError("must be true, false or review")
    return {"true": True, "false": False}.get(word, word)


Learning = Annotated[bool | Literal["review"], BeforeValidator(_learning)]


class Memory(Section):
    scope: Annotated[Name, Folded] = "shared"
    """Agents in one scope share memory files and search each other's transcripts. `private` is this agent's alone."""
    max_chars: Positive = 8000
    """The size of a memory file beyond which the model must consolidate before it adds."""
    shown_chars: Positive = 50_000
    """The system prompt shows this many characters of a file, or `max_chars` if that is more. A cut is marked."""
    lock_seconds: Seconds = 30
    """The longest wait for the lock on a memory file or on the skills."""

    def scope_of(self, agent: str) -> str:
        """The scope's folder. No other scope's name can hold a dot."""
        return f"private.{agent}" if self.scope == "private" else self.scope


class Skills(Section):
    learn: Learning = True
    """Write or improve a skill after a run: `true`, `false`, or `review` to hold it for `swarm skills approve`."""
    learn_outside: Learning = "review"
    """As `learn`, for runs that a chat, webhook or trigger started. The stricter of this and `learn` holds."""
    min_tool_calls: Positive = 5
    """Tool calls that a run must have made to be learned from."""
    folders: Annotated[list[Location], Listed] = Field(default_factory=list)
    """Further folders of skills. swarm never writes to them."""
    listed: Natural = 30
    """The most skills that the system prompt lists. With more, each task lists its best matches instead."""


class PerAgent(Section):
    memory: Memory = Field(default_factory=Memory)
    """Whose memory files the agent shares, and how large they may grow."""
    skills: Skills = Field(default_factory=Skills)
    """Where further skills are, and whether the agent learns new ones."""
