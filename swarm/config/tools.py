"""The keys that say which tools an agent has, and what they may do."""

from typing import Annotated, Literal

from pydantic import Field

from swarm.config.base import Folded, Listed, Section

DEFAULT_TOOLSETS = ("files", "memory", "session_search", "skills", "recall", "delegate")


class TopLevel(Section):
    """Top-level keys for tools."""


class PerAgent(Section):
    tools: Annotated[list[str], Listed] | None = None
    """Tools and toolsets. By default the file tools, memory, search, skills and `delegate`."""
    permissions: dict[str, Annotated[Literal["allow", "ask", "deny"], Folded]] = Field(default_factory=dict)
    """What each tool may do."""
